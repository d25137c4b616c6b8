import { dotOf, enforcementOf, stateOf } from "./about.js";
import { fill, find, make } from "./dom.js";

/** @import {Machine} from "./api.js" */

const list = find("machines", HTMLElement);
export const filter = find("filter", HTMLInputElement);

/** @type {Map<string, {item: HTMLElement, link: HTMLAnchorElement, text: string}>} by ID. They are kept, so that the focus stays. */
const rows = new Map();

/** @param {Machine} machine */
function lineOf(machine) {
  return [stateOf(machine), machine.sandbox?.template ?? machine.provider, ...Object.values(machine.sandbox?.metadata ?? {}).slice(0, 1)].join(" · ");
}

/**
 * Returns those that the filter lets through, newest first.
 * @param {Machine[]} machines
 */
export function matching(machines) {
  const words = filter.value.toLowerCase().split(/\s+/);
  return machines.filter((machine) => {
    const text = [machine.name, lineOf(machine), machine.provider, ...Object.values(machine.sandbox?.metadata ?? {})].join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  }).reverse();
}

/** @param {Machine[]} machines @param {string} chosen @param {string} tab */
export function showList(machines, chosen, tab) {
  const shown = matching(machines);
  for (const [id, { item }] of rows) {
    if (!shown.some((machine) => machine.id === id)) {
      item.remove();
      rows.delete(id);
    }
  }
  shown.forEach((machine, i) => {
    const link = rows.get(machine.id)?.link ?? make("a");
    const row = rows.get(machine.id) ?? { item: make("li", "", link), link, text: "" };
    const text = lineOf(machine) + machine.enforcement;
    if (row.text !== text) {
      fill(link, dotOf(machine), make("strong", "", machine.name), machine.state !== "creating" && enforcementOf(machine), make("small", "", lineOf(machine)));
    }
    rows.set(machine.id, { ...row, text });
    link.href = `#/${encodeURIComponent(machine.name)}/${tab}`;
    link.ariaCurrent = machine.name === chosen ? "page" : null;
    // One stop for Tab. The arrows move within the list.
    link.tabIndex = machine.name === chosen || (i === 0 && !shown.some(({ name }) => name === chosen)) ? 0 : -1;
    if (list.children[i] !== row.item) list.insertBefore(row.item, list.children[i] ?? null);
  });
  find("no-match", HTMLElement).hidden = shown.length > 0 || machines.length === 0;
  const running = machines.filter(({ state }) => state === "running").length;
  fill(find("tally", HTMLElement), machines.length ? `${running} of ${machines.length} running` : "");
}

/** @param {Machine} machine */
export function focusRow({ id }) {
  rows.get(id)?.link.focus();
}
