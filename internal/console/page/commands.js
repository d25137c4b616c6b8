import { copyable, fill, make, notice } from "./dom.js";
import { Terminal } from "./terminal.js";
import { clock, commandLine, shellWord, size, span } from "./words.js";

/** @import {Machine} from "./api.js" */
/** @import {Happening} from "./activity.js" */

const maxCommands = 200;

class Command {
  terminal = new Terminal();
  #status = make("span", "status running", "running");
  #took = make("span", "took");
  #began;

  /** @param {Happening} start */
  constructor(start) {
    this.#began = start.at ?? 0;
    this.line = commandLine(start.argv ?? []);
    const summary = make("summary", "", make("code", "line", this.line), start.terminal && make("span", "tag", "terminal"),
      this.#status, this.#took, make("time", "", clock(this.#began)));
    summary.title = `in ${start.dir}`;
    this.element = make("details", "card command", summary, this.terminal.element);
    this.element.open = true;
  }

  /** @param {Happening} output */
  write(output) {
    if (output.skipped) this.terminal.remark(`${size(output.skipped)} not kept`);
    this.terminal.write(Uint8Array.from(atob(output.data ?? ""), (c) => c.charCodeAt(0)));
  }

  /** @param {Happening} exit */
  end({ code = 0, at = 0 }) {
    this.terminal.end();
    this.#status.className = `status ${code ? "bad" : "good"}`;
    fill(this.#status, code === 137 ? "killed" : `exit ${code}`);
    fill(this.#took, span(at - this.#began));
  }

  /** For one whose machine can no longer be asked. */
  lose() {
    if (!this.#status.classList.contains("running")) return;
    this.#status.className = "status";
    fill(this.#status, "unknown");
  }
}

/** The tab with a machine's commands, oldest first. */
export class Commands {
  element = make("div", "stack");
  /** @type {Map<number, Command>} */
  #shown = new Map();

  /** @param {Machine} machine */
  constructor(machine) {
    this.element.append(notice("No commands yet", "They appear here as they run, whoever starts them. Try this:",
      copyable(`berth exec ${shellWord(machine.name)} -- uname -a`)));
  }

  /**
   * Returns the command that something has happened to.
   * @param {Happening} event
   */
  take(event) {
    const id = event.command ?? 0;
    if (event.kind === "start") this.#add(id, new Command(event));
    const command = this.#shown.get(id);
    if (event.kind === "output") command?.write(event);
    if (event.kind === "exit") command?.end(event);
    return command;
  }

  /** @param {number} id @param {Command} command */
  #add(id, command) {
    if (this.#shown.size === 0) this.element.replaceChildren();
    this.#shown.set(id, command);
    this.element.append(command.element);
    for (const [oldID, old] of this.#shown) {
      if (this.#shown.size <= maxCommands) break;
      old.element.remove();
      this.#shown.delete(oldID);
    }
  }

  /** Comes after the tab was put on the page, where its parts begin unscrolled. */
  shown() {
    for (const command of this.#shown.values()) command.terminal.toEnd();
  }

  lose() {
    for (const command of this.#shown.values()) command.lose();
  }
}
