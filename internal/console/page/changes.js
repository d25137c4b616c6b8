import { get, Loop, politely, post, routeOf } from "./api.js";
import { button, confirm, copyable, failure, fill, make, notice, toast } from "./dom.js";
import { byFile, render } from "./patch.js";
import { clock, counted, shellWord } from "./words.js";

/** @import {Machine} from "./api.js" */

/** @typedef {{path: string, kind: string, plus: number, minus: number, binary?: boolean}} Change */
/**
 * @typedef {object} Shown
 * @property {{id: number, time: string, message: string, undoing?: number}[]} checkpoints
 * @property {number} since
 * @property {Change[]} changes
 * @property {number} total
 * @property {string} patch
 * @property {boolean} cut
 */

/** The tab with a machine's diff since a checkpoint. */
export class Changes {
  element = make("div", "stack", make("p", "dim", "Comparing…"));
  #machine;
  /** Zero is the current checkpoint. */
  #since = 0;
  #last = "";
  #choice = make("select");
  #sum = make("span", "sum");
  #files = make("div", "stack");
  #undo = button("Undo", () => this.#takeBack(), "primary");
  #toolbar = make("div", "toolbar", make("label", "", "Since ", this.#choice), this.#sum, button("Save a checkpoint", () => this.#save()), this.#undo);
  /** @type {Shown | null} */
  #shown = null;
  /** @type {Map<string, boolean>} what the user has opened or closed */
  #opened = new Map();

  /** @param {Machine} machine */
  constructor(machine) {
    this.#machine = machine;
    this.#choice.onchange = () => this.#compare(Number(this.#choice.value));
    const failed = (/** @type {unknown} */ error) => {
      this.#last = "";
      fill(this.element, failure("The changes cannot be read", error));
    };
    this.loop = new Loop(async (signal) => this.#show(await get(routeOf(machine, `changes?since=${this.#since}`), signal)), failed, politely);
  }

  /** @param {number} since */
  #compare(since) {
    this.#since = since;
    this.loop.again();
  }

  async #save() {
    /** @type {{id: number}} */
    const { id } = await post(routeOf(this.#machine, "checkpoint"));
    toast("Saved a checkpoint.");
    this.#compare(id);
  }

  async #takeBack() {
    const { since = 0, total = 0 } = this.#shown ?? {};
    if (total === 0) return;
    const text = `This takes back ${counted(total, "change")} in ${this.#machine.name}, and any that are made meanwhile. berth saves a checkpoint first, so you can undo the undo. What git ignores stays as it is.`;
    if (!(await confirm(`Go back to checkpoint ${since}?`, text, "Undo"))) return;
    /** @type {{saved?: number, changes: Change[], left?: Record<string, string>}} */
    const { saved, changes, left = {} } = await post(routeOf(this.#machine, `undo?to=${since}`));
    const stuck = Object.entries(left).map(([path, why]) => `${path} (${why})`);
    toast(`Took back ${counted(changes.length, "change")}.${saved ? ` Checkpoint ${saved} has what was there.` : ""}` +
      (stuck.length ? ` Still different: ${stuck.slice(0, 3).join(", ")}${stuck.length > 3 ? ` and ${stuck.length - 3} more` : ""}.` : ""), stuck.length > 0);
    this.#compare(since);
  }

  /** @param {Shown} shown */
  #show(shown) {
    // Sandboxes that share a directory share its checkpoints, and each has made one at its start.
    const { sandbox, settings, name } = this.#machine;
    if (sandbox && !settings.own_dir && !this.#since) {
      this.#since = shown.checkpoints.find(({ message }) => message.endsWith(name))?.id ?? shown.since;
      if (this.#since !== shown.since) return this.loop.again();
    }
    const [before, text] = [this.#shown, JSON.stringify(shown)];
    if (text === this.#last) return;
    [this.#shown, this.#last] = [shown, text];
    if (!shown.since) {
      fill(this.element, notice("No checkpoint yet", "Save one now, to see what changes from here on and to be able to take that back.",
        button("Save a checkpoint", () => this.#save(), "primary")));
      return;
    }
    if (this.#toolbar.parentNode !== this.element) fill(this.element, this.#toolbar, this.#files);
    if (JSON.stringify(before?.checkpoints) !== JSON.stringify(shown.checkpoints)) {
      fill(this.#choice, ...shown.checkpoints.map(({ id, time, message, undoing }) => Object.assign(
        make("option", "", `${id} · ${clock(time)} · ${(undoing ? `before the undo to ${undoing}` : message).slice(0, 60)}`), { value: String(id) })));
    }
    this.#choice.value = String(shown.since);
    this.#undo.ariaDisabled = String(shown.total === 0); // which keeps the focus
    const lines = (/** @type {"plus" | "minus"} */ side) => shown.changes.reduce((sum, change) => sum + change[side], 0);
    fill(this.#sum, counted(shown.total, "change"), ...(shown.total === shown.changes.length ? counts(lines("plus"), lines("minus")) : []));
    this.#showFiles(shown);
  }

  /** @param {Shown} shown */
  #showFiles({ changes, total, patch, cut, since }) {
    const patches = byFile(patch);
    const focused = document.activeElement?.closest("details")?.dataset.path;
    const cards = changes.map((change, i) => this.#card(change, patches.get(change.path) ?? [], i < 10));
    fill(this.#files, ...cards, total === 0 && notice("Nothing has changed", `The files are as they were at checkpoint ${since}. Checkpoints leave out what git ignores.`),
      (cut || total > changes.length) && notice("There is more", "The console shows only the beginning of so large a diff.",
        copyable(`berth diff --on ${shellWord(this.#machine.name)} ${since}`)));
    cards.find((card) => card.dataset.path === focused)?.querySelector("summary")?.focus({ preventScroll: true });
  }

  /** @param {Change} change @param {string[]} lines @param {boolean} early */
  #card({ path, kind, plus, minus, binary }, lines, early) {
    const summary = make("summary", "", make("span", `tag ${kind}`, kind), make("code", "line", path), binary && make("span", "took", "binary"), ...counts(plus, minus));
    const card = make("details", "card file", summary);
    const unfold = () => card.open && lines.length > 0 && card.childElementCount === 1 && card.append(render(lines));
    card.dataset.path = path;
    card.open = this.#opened.get(path) ?? (early && lines.length < 300);
    unfold();
    card.ontoggle = unfold;
    summary.onclick = () => void this.#opened.set(path, !card.open);
    return card;
  }
}

/** @param {number} plus @param {number} minus */
function counts(plus, minus) {
  return [plus > 0 && make("span", "count good", `+${plus}`), minus > 0 && make("span", "count bad", `−${minus}`)];
}
