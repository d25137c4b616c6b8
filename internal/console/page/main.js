import { get, hasKey, Loop, politely, Refused, setKey } from "./api.js";
import { copyable, fill, find, make, messageOf, notice } from "./dom.js";
import { filter, focusRow, matching, showList } from "./list.js";
import { MachineView, tabNames } from "./machine.js";
import { nextTheme } from "./theme.js";

/** @import {Machine} from "./api.js" */

/** @type {Machine[] | null} */
let machines = null;
/** @type {MachineView | null} */
let view = null;
/** @type {Loop | null} */
let listing = null;

/** The address ends in #/NAME/TAB. */
function place() {
  const [, name = "", tab = ""] = location.hash.split("/");
  return { name, tab: tabNames.includes(tab) ? tab : tabNames[0] };
}

/** @param {string} name @param {string} tab */
function go(name, tab) {
  history.replaceState(null, "", `#/${name}/${tab}`);
  show();
}

const tabs = tabNames.map((tab) => {
  const element = make("button", "", tab[0].toUpperCase() + tab.slice(1), tab === "blocked" && Object.assign(make("span", "badge"), { id: "blocked-count" }));
  return Object.assign(element, { id: `tab-${tab}`, role: "tab", onclick: () => go(place().name, tab) });
});

/** @param {string} name of a machine that is not there, or "" */
function showWelcome(name) {
  const welcome = find("welcome", HTMLElement);
  if (welcome.dataset.name === name) return;
  welcome.dataset.name = name;
  fill(welcome, name ? notice("That machine is gone", `There is no ${name} now. It was removed, or its time ran out.`)
    : notice("No machines yet", "A machine appears here as soon as you or a program makes one.", copyable("berth up dev"), copyable("await Sandbox.create()")));
}

function show() {
  if (!machines) return;
  const { name, tab } = place();
  if (!name && machines.length > 0) return go(machines[machines.length - 1].name, tab);
  const listed = machines.find((one) => one.name === name);
  // What was on the page stays there, since a sandbox is often killed as soon as it is done.
  const over = !listed || ["expired", "pending_cleanup"].includes(listed.state);
  const machine = (over && view?.machine.name === name && view.outlast()) || listed;
  if (view && (view.machine.id !== machine?.id || view.machine.state !== machine.state)) {
    view.close();
    view = null;
  }
  showList(machines, name, tab);
  find("welcome", HTMLElement).hidden = Boolean(machine);
  find("machine", HTMLElement).hidden = !machine;
  document.title = machine ? `${name} · berth` : "berth";
  if (!machine) return showWelcome(name);
  tabs.forEach((element, i) => Object.assign(element, { ariaSelected: String(tabNames[i] === tab), tabIndex: tabNames[i] === tab ? 0 : -1 }));
  find("panel", HTMLElement).setAttribute("aria-labelledby", `tab-${tab}`);
  (view ??= new MachineView(machine, () => listing?.again())).update(machine, tab);
}

/** @param {string} problem */
function showLogin(problem) {
  listing?.stop();
  view?.close();
  [listing, view, machines] = [null, null, null];
  find("app", HTMLElement).hidden = true;
  find("login", HTMLElement).hidden = false;
  fill(find("login-problem", HTMLElement), problem);
  find("key", HTMLInputElement).select();
}

/** @param {string} problem */
function showApp(problem) {
  const offline = find("offline", HTMLElement);
  find("login", HTMLElement).hidden = true;
  find("app", HTMLElement).hidden = false;
  if ((offline.hidden = !problem) || offline.textContent !== problem) fill(offline, problem);
}

function begin() {
  if (location.hash.startsWith("#key=")) {
    setKey(location.hash.slice("#key=".length));
    history.replaceState(null, "", location.pathname);
  }
  if (!hasKey()) return showLogin("");
  listing?.stop();
  const round = async (/** @type {AbortSignal} */ signal) => {
    /** @type {Machine[]} */
    const listed = await get("/machines", signal);
    const arrival = machines && listed.findLast(({ id }) => !machines?.some((old) => old.id === id));
    machines = listed;
    showApp("");
    if (arrival && !view) go(arrival.name, place().tab);
    show();
  };
  listing = new Loop(round, (error) => {
    if (error instanceof Refused && error.status === 401) showLogin("That is not this server's key.");
    else showApp(`The machines cannot be listed: ${messageOf(error)}. Trying again.`);
  }, politely);
}

/** @param {number} by */
function step(by) {
  const shown = matching(machines ?? []);
  const next = shown[Math.min(Math.max(shown.findIndex(({ name }) => name === place().name) + by, 0), shown.length - 1)];
  if (!next) return;
  go(next.name, place().tab);
  focusRow(next);
}

function leaveFilter() {
  filter.value = "";
  filter.blur();
  show();
}

/** @param {number} index */
function chooseTab(index) {
  const tab = tabs.at(index % tabs.length);
  if (view) tab?.click();
  tab?.focus();
}

/** @param {KeyboardEvent} event @returns {(() => void) | undefined} */
function actionOf({ key, target }) {
  const within = (/** @type {string} */ selector) => target instanceof Element && target.closest(selector);
  const tab = tabNames.indexOf(place().tab);
  if (target === filter) return { Enter: () => step(-Infinity), ArrowDown: () => step(-Infinity), Escape: leaveFilter }[key];
  if (within("input, select, dialog")) return undefined;
  if (within("#machines") && key.startsWith("Arrow")) return { ArrowDown: () => step(1), ArrowUp: () => step(-1) }[key];
  if (within("#tabs") && key.startsWith("Arrow")) return { ArrowRight: () => chooseTab(tab + 1), ArrowLeft: () => chooseTab(tab - 1) }[key];
  if (/^[1-4]$/.test(key)) return () => chooseTab(Number(key) - 1);
  return { j: () => step(1), k: () => step(-1), t: nextTheme, "/": () => filter.select(), "?": () => find("keys", HTMLDialogElement).showModal() }[key];
}

document.onkeydown = (event) => {
  const action = machines && !event.ctrlKey && !event.metaKey && !event.altKey && actionOf(event);
  if (!action) return;
  event.preventDefault();
  action();
};
find("login", HTMLFormElement).onsubmit = (event) => {
  event.preventDefault();
  setKey(find("key", HTMLInputElement).value);
  begin();
};
find("show-keys", HTMLElement).onclick = () => find("keys", HTMLDialogElement).showModal();
find("tabs", HTMLElement).append(...tabs);
filter.oninput = show;
window.onhashchange = () => (location.hash.startsWith("#key=") ? begin() : show());
begin();
