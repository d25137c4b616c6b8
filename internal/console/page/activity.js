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

/** Follows a running machine for the first two tabs. */
export class Activity {
  /** @type {{commands: Commands, blocked: Blocked} | null} */
  tabs = null;
  /** @type {unknown} why it is not following, if it is not */
  problem = null;

  /** @param {Machine} machine @param {(change: () => void) => void} around makes each change, and then shows it */
  constructor(machine, around) {
    const round = (/** @type {AbortSignal} */ signal) => {
      // Each stream begins with all that the machine has kept, which replaces the page's once it is complete.
      const tabs = { commands: new Commands(machine), blocked: new Blocked(machine) };
      const take = (/** @type {Happening} */ event) => {
        const command = tabs.commands.take(event);
        if (event.kind === "exit" && command) tabs.blocked.guess(event, command.line, command.terminal.tail());
        if (event.kind === "blocked") tabs.blocked.connection(event);
        if (event.kind === "notice") tabs.blocked.notice(event);
        if (event.kind === "live") [this.tabs, this.problem] = [tabs, null];
      };
      return follow(routeOf(machine, "activity"), signal, (/** @type {Happening[]} */ events) => around(() => events.forEach(take)));
    };
    const failed = (/** @type {unknown} */ error) => around(() => {
      this.problem = error;
      this.tabs?.commands.lose();
    });
    this.loop = new Loop(round, failed, () => 2000);
  }
}
