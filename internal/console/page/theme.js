import { fill, find } from "./dom.js";

const themes = ["system", "light", "dark"];
const toggle = find("theme", HTMLElement);

/** @param {string} theme */
function apply(theme) {
  document.documentElement.dataset.theme = theme;
  fill(toggle, `Theme: ${theme}`);
}

export function nextTheme() {
  const theme = themes[(themes.indexOf(document.documentElement.dataset.theme ?? "") + 1) % themes.length];
  localStorage.setItem("berth-theme", theme);
  apply(theme);
}

toggle.onclick = nextTheme;
apply(themes.find((theme) => theme === localStorage.getItem("berth-theme")) ?? "system");
