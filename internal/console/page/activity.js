import { follow, Loop, routeOf } from "./api.js";
import { Blocked } from "./blocked.js";
import { Commands } from "./commands.js";

/** @import {Machine} from "./api.js" */

/**
 * @typedef {object} Happening
 * @property {"start" | "output" | "exit" | "blocked" | "notice" | "live"} kind
 * @property {number} [at]
 * @property {number} [command]
 * @property {string[]} [argv]
 * @property {string} [dir]
 * @property {boolean} [terminal]
 * @property {string} [data]
 * @property {number} [skipped]
 * @property {number} [code]
 * @property {string} [target]
 * @property {string} [text]
 * @property {string} [allow]
 * @property {number} [count]
 */

/** How much of one command's output, as base64, is drawn at a time. */
const mostDrawn = 80_000;

/**
 * Leaves out the output that later output would push off the page at once.
 * @param {Happening[]} events
 */
function thinned(events) {
  /** @type {Map<number | undefined, {first: Happening, size: number}>} */
  const kept = new Map();
  return events.toReversed().filter((event) => {
    if (event.kind !== "output") return true;
    const [later, { data = "", skipped = 0 }] = [kept.get(event.command), event];
    if (later && later.size >= mostDrawn) {
      later.first.skipped = (later.first.skipped ?? 0) + skipped + Math.floor((data.replaceAll("=", "").length * 3) / 4);
      return false;
    }
    return kept.set(event.command, { first: event, size: (later?.size ?? 0) + data.length });
  }).reverse();
}

/** Follows a running machine for the first two tabs. */
export class Activity {
  /** @type {{commands: Commands, blocked: Blocked} | null} */
  tabs = null;
  /** @type {unknown} why it is not following, if it is not */
  problem = null;

  /** @param {Machine} machine @param {(change: () => void) => void} around makes each change, and then shows it */
  constructor(machine, around) {
    const round = async (/** @type {AbortSignal} */ signal) => {
      // Each stream begins with all that the machine has kept, which replaces the page's once it is complete.
      const tabs = { commands: new Commands(machine), blocked: new Blocked(machine) };
      const take = (/** @type {Happening} */ event) => {
        const command = tabs.commands.take(event);
        if (event.kind === "exit" && command) tabs.blocked.guess(event, command.line, command.terminal.tail());
        if (event.kind === "blocked") tabs.blocked.connection(event);
        if (event.kind === "notice") tabs.blocked.notice(event);
        if (event.kind === "live") [this.tabs, this.problem] = [tabs, null];
      };
      // Drawing gets a quarter of the time, so that the page answers during a flood.
      /** @type {Happening[]} */
      const waiting = [];
      let [timer, restUntil] = [0, 0];
      const draw = () => {
        clearTimeout(timer);
        const began = performance.now();
        if (!signal.aborted) around(() => thinned(waiting.splice(0)).forEach(take));
        [timer, restUntil] = [0, performance.now() + 3 * (performance.now() - began)];
      };
      await follow(routeOf(machine, "activity"), signal, (/** @type {Happening[]} */ events) => {
        waiting.push(...events);
        timer ||= setTimeout(draw, restUntil - performance.now());
      }).finally(draw);
    };
    const failed = (/** @type {unknown} */ error) => around(() => {
      this.problem = error;
      this.tabs?.commands.lose();
    });
    this.loop = new Loop(round, failed, () => 2000);
  }
}
