import { make } from "./dom.js";

/** @type {Record<string, string>} */
const escapes = { a: "\x07", b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v" };

/**
 * Returns the path in "a/PATH b/PATH", where git may have quoted both.
 * @param {string} names
 */
function pathOf(names) {
  const second = names.slice((names.length + 1) / 2);
  if (!second.startsWith('"')) return second.slice(2);
  const bytes = [...second.slice(3, -1).matchAll(/\\([0-7]{3})|\\(.)|[^]/gu)].flatMap(([plain, octal, named]) =>
    octal ? [parseInt(octal, 8)] : [...new TextEncoder().encode(named ? (escapes[named] ?? named) : plain)]);
  return new TextDecoder().decode(Uint8Array.from(bytes));
}

/**
 * Returns the lines of a patch by file. Those of a file's own text all begin with a mark, so none can pass for a header.
 * @param {string} patch
 */
export function byFile(patch) {
  const header = "diff --git ";
  /** @type {Map<string, string[]>} */
  const files = new Map();
  /** @type {string[]} */
  let lines = [];
  let inHunks = false;
  for (const line of patch.split("\n")) {
    if (line.startsWith(header)) {
      const path = pathOf(line.slice(header.length));
      files.set(path, (lines = files.get(path) ?? []));
      inHunks = false;
    } else if ((inHunks ||= line.startsWith("@@ ")) ? line : /^(old|new) mode /.test(line)) {
      lines.push(line);
    }
  }
  return files;
}

const maxLines = 3000;

/** @param {string[]} lines */
export function render(lines) {
  let [before, after] = [0, 0];
  const rows = lines.slice(0, maxLines).map((line) => {
    const hunk = /^@@ -(\d+)(?:,\d+)? \+(\d+)/.exec(line);
    if (hunk) [before, after] = [Number(hunk[1]), Number(hunk[2])];
    const kind = { "+": "plus", "-": "minus", " ": "same" }[line[0]] ?? "hunk";
    const row = make("div", kind, make("span", "", line.replace(/\r$/, "␍")));
    row.dataset.before = kind === "minus" || kind === "same" ? String(before++) : "";
    row.dataset.after = kind === "plus" || kind === "same" ? String(after++) : "";
    return row;
  });
  return make("pre", "patch", ...rows, lines.length > maxLines && make("div", "remark", `${lines.length - maxLines} more lines`));
}
