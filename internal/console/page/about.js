import { post, routeOf } from "./api.js";
import { button, confirm, make } from "./dom.js";
import { counted, span } from "./words.js";

/** @import {Machine} from "./api.js" */

/** @param {Machine} machine */
export function stateOf({ state, sandbox }) {
  return state === "stopped" && sandbox ? "paused" : state.replace("pending_cleanup", "being removed");
}

/** @param {Machine} machine */
export function enforcementOf({ enforcement }) {
  return make("span", `tag ${enforcement}`, { full: "enforced", partial: "partly enforced", none: "unconfined" }[enforcement]);
}

/** @param {Machine} machine */
export function dotOf({ state }) {
  return make("span", `dot ${["running", "stopped", "creating", "removed"].includes(state) ? state : "troubled"}`);
}

/** @param {Machine} machine */
function filesOf({ checkout, settings }) {
  if (checkout) return `a checkout of ${checkout.repo}`;
  return settings.own_dir ? "its own" : (settings.dir ?? "");
}

/** @param {Machine} machine */
function networkOf({ online, allowed_hosts: hosts, enforcement }) {
  if (online || enforcement === "none") return "everything";
  return hosts.length > 3 ? `${hosts.slice(0, 2).join(", ")} and ${counted(hosts.length - 2, "other")}` : hosts.join(", ") || "none";
}

/**
 * Returns what a machine's heading says, to tell whether that has changed.
 * @param {Machine} machine
 * @returns {[string, string][]}
 */
export function factsOf(machine) {
  const { provider, settings, sandbox, tier } = machine;
  const end = sandbox?.timeout_at ?? machine.expires_at;
  const left = end ? Date.parse(end) - Date.now() : NaN;
  /** @type {[string, string][]} */
  const facts = [
    ["Where", [provider, settings.host, settings.image].filter(Boolean).join(" · ")],
    ["Boundary", tier],
    ["Files", filesOf(machine)],
    ["Network", networkOf(machine)],
    ["Template", sandbox?.template ?? ""],
    ["Ends", left > 60000 ? `in ${span(left)}` : left > 0 ? "within a minute" : ""],
    ...Object.entries(sandbox?.metadata ?? {}).slice(0, 6).map(([key, value]) => /** @type {[string, string]} */ ([`# ${key}`, value])),
  ];
  return facts.filter(([, value]) => value);
}

/** @param {Machine} machine @param {() => void} refresh */
export function resumeButton(machine, refresh) {
  return button("Resume", () => post(routeOf(machine, "resume")).finally(refresh), "primary");
}

/** @param {Machine} machine @param {() => void} refresh */
export function headingOf(machine, refresh) {
  const verb = machine.sandbox ? "Pause" : "Stop";
  const stop = async () => {
    if (await confirm(`${verb} ${machine.name}?`, "Its processes end, and its files stay. An agent that uses it again can resume it.", verb)) {
      await post(routeOf(machine, "stop")).finally(refresh);
    }
  };
  return [
    make("div", "title", make("h1", "", machine.name), make("span", "state", dotOf(machine), stateOf(machine)),
      machine.state !== "creating" && enforcementOf(machine), machine.state === "running" && button(verb, stop)),
    make("dl", "facts", ...factsOf(machine).map(([name, value]) => make("div", "", make("dt", "", name), make("dd", "", value)))),
    machine.missing.length > 0 && make("p", "gap", `It runs without ${machine.missing.join("; ")}. `, make("code", "", "berth doctor"), " has the cure."),
  ];
}
