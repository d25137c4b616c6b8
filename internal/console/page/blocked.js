import { copyable, make, notice } from "./dom.js";
import { clock, shellWord } from "./words.js";

/** @import {Machine} from "./api.js" */
/** @import {Happening} from "./activity.js" */

// The kernel refuses files, and a machine with no network its connections, without telling berth.
const soundsRefused = new RegExp(["permission denied", "read-only file system", "operation not permitted", "network is unreachable",
  "could not resolve host", "temporary failure in name resolution", "EAI_AGAIN", "EROFS", "EACCES"].join("|"), "i");

const maxEntries = 200;

/** The tab with what a machine was refused, newest first. */
export class Blocked {
  element = make("div", "stack");
  /** @type {Map<string, HTMLElement>} */
  #entries = new Map();
  #machine;

  /** @param {Machine} machine */
  constructor(machine) {
    this.#machine = machine;
    this.element.append(notice("Nothing was blocked",
      "Hosts that the policy refuses appear here, with files that berth has disarmed and commands whose errors sound like a refusal."));
  }

  get count() {
    return this.#entries.size;
  }

  /** @param {Happening} event */
  connection({ target = "", text, allow, count = 1, at = 0 }) {
    this.#put(`connection ${target} ${text}`, "connection", target, at, count, make("p", "dim", text || "This host is not among the allowed ones."),
      allow ? copyable(`berth allow ${shellWord(this.#machine.name)} ${shellWord(allow)}`) : null);
  }

  /** @param {Happening} event */
  notice({ text = "", count = 1, at = 0 }) {
    this.#put(`notice ${text}`, "notice", text, at, count);
  }

  /** @param {Happening} exit @param {string} command @param {string[]} lines */
  guess({ code, at = 0 }, command, lines) {
    const line = code ? lines.findLast((one) => soundsRefused.test(one)) : undefined;
    if (line) this.#put(`guess ${line}`, "probably", line.slice(0, 400), at, 1, make("p", "dim", "From the output of ", make("code", "", command.slice(0, 200))));
  }

  /** @param {string} key @param {string} kind @param {string} title @param {number} at @param {number} count @param {...(Node | null)} more */
  #put(key, kind, title, at, count, ...more) {
    if (this.#entries.size === 0) this.element.replaceChildren();
    const entry = make("article", "card blocked", make("header", "", make("span", `tag ${kind}`, kind), make("code", "line", title),
      count > 1 && make("span", "took", `${count} times`), make("time", "", clock(at))), ...more);
    entry.dataset.at = String(at);
    this.#remove(key);
    this.element.insertBefore(entry, [...this.element.children].find((other) => Number(other.getAttribute("data-at")) <= at) ?? null);
    this.#entries.set(key, entry);
    if (this.#entries.size > maxEntries) this.#remove([...this.#entries.keys()][0]);
  }

  /** @param {string} key */
  #remove(key) {
    this.#entries.get(key)?.remove();
    this.#entries.delete(key);
  }
}
