import { make } from "./dom.js";

const maxLines = 2000;
const maxWidth = 4000;

// A whole escape sequence, the start of one, a control character, or a run of text.
const token = /(\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]P_^X][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-OQ-WYZ\\`-~]))|(\x1b(?:\[[0-?]*[ -/]*|[\]P_^X][^\x07\x1b\n]*\x1b?|[ -/]*)$)|([\0-\x08\n-\x1f\x7f])|[^\0-\x08\n-\x1f\x7f]+/g;

/** Shows a program's output with its colours and its progress lines, and obeys nothing else in it. */
export class Terminal {
  element = make("pre", "output");
  #decoder = new TextDecoder();
  #unfinished = "";
  #colour = "";
  #bold = false;
  /** @type {HTMLElement | null} */
  #line = null;
  #width = 0;
  #returned = false;

  /** @param {Uint8Array} data */
  write(data) {
    const following = this.element.scrollTop + this.element.clientHeight >= this.element.scrollHeight - 8;
    let text = this.#unfinished + this.#decoder.decode(data, { stream: true });
    this.#unfinished = "";
    const lines = text.split("\n");
    if (lines.length > maxLines) {
      this.element.replaceChildren();
      this.#line = null;
      text = lines.slice(-maxLines).join("\n");
      this.element.dataset.cut = "";
    }
    for (const [whole, escape, begun, control] of text.matchAll(token)) {
      if (begun && begun.length < maxWidth) this.#unfinished = begun;
      else if (escape) this.#style(escape);
      else if (control) this.#obey(control);
      else for (let i = 0; i < whole.length; i += maxWidth) this.#print(whole.slice(i, i + maxWidth));
    }
    for (let extra = this.element.childElementCount - maxLines; extra > 0; extra--) {
      this.element.firstChild?.remove();
      this.element.dataset.cut = "";
    }
    if (following) this.toEnd();
  }

  /** Shows a sequence that was never finished, since it may hide text. */
  end() {
    if (this.#unfinished) this.#print(this.#unfinished);
    this.#unfinished = "";
  }

  toEnd() {
    this.element.scrollTop = this.element.scrollHeight;
  }

  /** @param {string} text is berth's own */
  remark(text) {
    this.element.append(make("div", "remark", text));
    this.#line = null;
    this.#unfinished = "";
  }

  /** Returns the last lines. */
  tail() {
    return [...this.element.children].slice(-40).map((line) => line.textContent ?? "");
  }

  /** @param {string} escape */
  #style(escape) {
    if (!/^\x1b\[[\d;]*m$/.test(escape)) return;
    const codes = escape.slice(2, -1).split(";").map(Number);
    for (let i = 0; i < codes.length; i++) {
      const code = codes[i];
      if (code === 0 || code === 1 || code === 22) this.#bold = code === 1;
      if (code === 0 || code === 38 || code === 39) this.#colour = "";
      if ((code > 30 && code < 37) || (code > 90 && code < 97)) this.#colour = `colour${code % 10}`;
      if (code === 38 || code === 48) i += codes[i + 1] === 5 ? 2 : 4;
    }
  }

  /** @param {string} control */
  #obey(control) {
    if (control === "\r") this.#returned = true;
    if (control === "\n") {
      this.#current();
      this.#line = null;
    }
    const last = this.#line?.lastChild;
    if (control === "\b" && last) last.textContent = last.textContent?.slice(0, -1) ?? "";
  }

  #current() {
    if (!this.#line) {
      this.element.append((this.#line = make("div")));
      this.#width = 0;
      this.#returned = false;
    }
    return this.#line;
  }

  /** @param {string} text */
  #print(text) {
    if (this.#width >= maxWidth && !this.#returned) this.#line = null;
    const line = this.#current();
    if (this.#returned) {
      line.replaceChildren();
      this.#width = 0;
      this.#returned = false;
    }
    line.append(make("span", `${this.#colour}${this.#bold ? " bold" : ""}`, text));
    this.#width += text.length + 8;
  }
}
