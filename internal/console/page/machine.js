import { factsOf, headingOf, resumeButton, stateOf } from "./about.js";
import { Activity } from "./activity.js";
import { Changes } from "./changes.js";
import { Desktop } from "./desktop.js";
import { copyable, failure, fill, find, make, messageOf, notice } from "./dom.js";

/** @import {Machine} from "./api.js" */

export const tabNames = ["commands", "blocked", "changes", "desktop"];

const panel = find("panel", HTMLElement);

const removed = "removed";

/** @type {Record<string, string>} */
const whyNothing = {
  creating: "It is being made. This page will follow it as soon as it is ready.",
  expired: "Its time to live has ended, and the next sweep removes it.",
  pending_cleanup: "It is on its way out. If that takes long, `berth gc` says why.",
  gone: "Its provider no longer has it. `berth rm` forgets it.",
  [removed]: "Only its commands are still on this page.",
};

/** Shows one machine, for as long as that stays in one state. */
export class MachineView {
  #tab = "";
  #heading = "";
  /** @type {Activity | null} */
  #activity = null;
  /** @type {Changes | Desktop | null} */
  #live = null;
  /** @type {HTMLElement | null} what a tab shows that follows nothing */
  #still = null;
  #lost = make("p", "banner");
  #refresh;

  /** @param {Machine} machine @param {() => void} refresh */
  constructor(machine, refresh) {
    this.machine = machine;
    this.#refresh = refresh;
    this.#lost.role = "status";
    if (machine.state === "running") this.#activity = new Activity(machine, (change) => this.#around(change));
  }

  /** @param {Machine} machine @param {string} tab */
  update(machine, tab) {
    this.machine = machine;
    const heading = JSON.stringify([factsOf(machine), machine.missing, machine.state]);
    if (heading !== this.#heading) fill(find("about", HTMLElement), ...headingOf(machine, this.#refresh));
    this.#heading = heading;
    if (tab === this.#tab) return;
    this.#tab = tab;
    this.#live?.loop.stop();
    this.#live = null;
    this.#still = this.#stillOf();
    if (!this.#still && tab === "changes") this.#live = new Changes(machine);
    if (!this.#still && tab === "desktop") this.#live = new Desktop(machine);
    this.#around(() => {});
  }

  close() {
    this.#activity?.loop.stop();
    this.#live?.loop.stop();
  }

  /** Keeps what the page has heard, if anything, of a machine that is no more. Returns that machine. */
  outlast() {
    if (!this.#activity?.tabs) return null;
    if (this.machine.state === removed) return this.machine;
    this.close();
    this.#activity.tabs.commands.lose();
    const { sandbox } = this.machine;
    this.machine = { ...this.machine, state: removed, expires_at: undefined, sandbox: sandbox && { ...sandbox, timeout_at: undefined } };
    this.#tab = "";
    return this.machine;
  }

  #stillOf() {
    const { machine } = this;
    if (machine.state === removed && ["commands", "blocked"].includes(this.#tab)) return null;
    if (machine.state === "stopped") {
      return notice(`This machine is ${stateOf(machine)}`, "It keeps its files. Looking at it does not start it.", resumeButton(machine, this.#refresh));
    }
    if (machine.problem) return failure(`This machine is ${stateOf(machine)}`, machine.problem);
    if (machine.state !== "running") return notice(`This machine is ${stateOf(machine)}`, whyNothing[machine.state] ?? "");
    if (this.#tab !== "desktop" || machine.settings.desktop) return null;
    return notice("This machine has no desktop", "A machine that is made with one shows its screen here, live.", copyable("berth up gui --desktop"));
  }

  /**
   * Keeps the newest command in sight, unless the user has scrolled away from it.
   * @param {() => void} change
   */
  #around(change) {
    const following = panel.scrollTop + panel.clientHeight >= panel.scrollHeight - 24;
    change();
    const { tabs, problem } = this.#activity ?? {};
    const followed = this.#tab === "blocked" ? tabs?.blocked : tabs?.commands;
    const content = this.#still ?? this.#live?.element ?? followed?.element ??
      (problem ? failure("This machine cannot be watched", problem) : make("p", "dim", "Connecting…"));
    const fresh = content.parentNode !== panel;
    if (fresh) fill(panel, this.#lost, content);
    const warning = this.machine.state === removed ? "This machine is gone. What it did stays here until you choose another."
      : problem ? `This is not live: ${messageOf(problem)}. Trying again.` : "";
    this.#lost.hidden = !warning || content !== followed?.element;
    fill(this.#lost, warning);
    if (content === tabs?.commands.element) {
      if (fresh) tabs.commands.shown();
      if (fresh || following) panel.scrollTop = panel.scrollHeight;
    } else if (fresh) {
      panel.scrollTop = 0;
    }
    fill(find("blocked-count", HTMLElement), tabs?.blocked.count ? String(tabs.blocked.count) : "");
  }
}
