// All text reaches the page through here, as text nodes. The page's policy forbids the other way.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string} classes
 * @param {...Child} children
 */
export function make(tag, classes = "", ...children) {
  const element = document.createElement(tag);
  if (classes) element.className = classes;
  fill(element, ...children);
  return element;
}

/** @param {Element} element @param {...Child} children */
export function fill(element, ...children) {
  element.replaceChildren(...children.flatMap((child) => (child ? [typeof child === "string" ? visible(child) : child] : [])));
}

/**
 * Spells out the characters that would hide or reorder others.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(/[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]/g,
    (c) => `\\u{${c.charCodeAt(0).toString(16)}}`);
}

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} kind
 * @returns {T}
 */
export function find(id, kind) {
  const element = document.getElementById(id);
  if (element instanceof kind) return element;
  throw new Error(`the page has no ${id}`);
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * Returns a button that takes no second click while its action runs, and tells of a failure.
 * @param {string} label
 * @param {() => Promise<unknown>} action
 */
export function button(label, action, classes = "") {
  const element = make("button", classes, label);
  element.onclick = async () => {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    await action().catch((error) => toast(messageOf(error), true));
    element.ariaBusy = null;
  };
  return element;
}

/** @param {string} command */
export function copyable(command) {
  const copy = async () => {
    await navigator.clipboard.writeText(command);
    toast("Copied.");
  };
  return make("div", "copyable", make("code", "", command), isSecureContext && button("Copy", copy, "quiet"));
}

/**
 * Returns what stands in a place that has nothing to show.
 * @param {string} title
 * @param {string} text
 * @param {...Child} more
 */
export function notice(title, text, ...more) {
  return make("div", "empty", make("h2", "", title), make("p", "", text), ...more);
}

/** @param {string} title @param {unknown} error */
export function failure(title, error) {
  const element = notice(title, messageOf(error));
  element.classList.add("failed");
  element.role = "alert";
  return element;
}

let toastTimer = 0;

/** @param {string} text */
export function toast(text, bad = false) {
  const element = find("toast", HTMLElement);
  fill(element, text);
  element.classList.toggle("bad", bad);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(element), bad ? 12000 : 6000);
}

/** @param {string} title @param {string} text @param {string} yes @returns {Promise<boolean>} */
export function confirm(title, text, yes) {
  const dialog = find("confirm", HTMLDialogElement);
  fill(find("confirm-title", HTMLElement), title);
  fill(find("confirm-text", HTMLElement), text);
  fill(find("confirm-yes", HTMLElement), yes);
  dialog.returnValue = "no";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}
