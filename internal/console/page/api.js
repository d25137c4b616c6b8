/**
 * @typedef {object} Machine
 * @property {string} name
 * @property {string} id
 * @property {string} provider
 * @property {string} state
 * @property {string} [problem]
 * @property {"full" | "partial" | "none"} enforcement
 * @property {string} tier
 * @property {string[]} missing
 * @property {{dir?: string, own_dir?: boolean, desktop?: boolean, host?: string, image?: string}} settings
 * @property {{repo: string}} [checkout]
 * @property {string} created_at
 * @property {string} [expires_at]
 * @property {boolean} online
 * @property {string[]} allowed_hosts
 * @property {{template: string, metadata: Record<string, string>, timeout_at?: string}} [sandbox]
 */

// The key stays in this tab. Another server may later have this origin, so it is not kept for longer.
const keyName = "berth-key";

/** @param {string} key */
export function setKey(key) {
  sessionStorage.setItem(keyName, key.trim());
}

export function hasKey() {
  return Boolean(sessionStorage.getItem(keyName));
}

export class Refused extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} path @param {RequestInit} init */
async function request(path, init) {
  const key = sessionStorage.getItem(keyName) ?? "";
  if (/[^!-~]/.test(key)) throw new Refused(401, "that is not this server's key");
  const response = await fetch(path, { ...init, headers: { "X-API-Key": key } }).catch((error) => {
    throw init.signal?.aborted ? error : new Error("berth serve does not answer");
  });
  if (response.ok) return response;
  /** @type {{message?: string}} */
  const body = await response.json().catch(() => ({}));
  throw new Refused(response.status, body.message ?? `the server answered ${response.status}`);
}

/** @template T @param {string} path @param {AbortSignal} [signal] @returns {Promise<T>} */
export async function get(path, signal) {
  return (await request(path, { signal })).json();
}

/** @template T @param {string} path @returns {Promise<T>} */
export async function post(path) {
  return (await request(path, { method: "POST" })).json();
}

/**
 * Names a route of one machine, by its ID, which no later one has.
 * @param {Machine} machine @param {string} route
 */
export function routeOf(machine, route) {
  return `/console/api/${encodeURIComponent(machine.id)}/${route}`;
}

/**
 * Passes on the values of a stream, as many at a time as have come, and throws at its end.
 * @template T
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {(values: T[]) => void} take
 */
export async function follow(path, signal, take) {
  const reader = (await request(path, { signal })).body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; reader; ) {
    const { value } = await reader.read().catch(() => ({ value: undefined }));
    if (value === undefined) break;
    const lines = (rest + value).split("\n");
    rest = lines.pop() ?? "";
    /** @type {(T & {error?: string})[]} */
    const values = lines.map((line) => JSON.parse(line));
    const ended = values.find((one) => one.error);
    take(values.filter((one) => one !== ended));
    if (ended) throw new Error(ended.error);
  }
  throw new Error("the connection to berth serve was lost");
}

/** Calls work again and again while the page is in sight. A browser has few connections, so a hidden page holds none. */
export class Loop {
  #stopped = false;
  #round = new AbortController();
  #wake = () => {};

  /**
   * @param {(signal: AbortSignal) => Promise<void>} work
   * @param {(error: unknown) => void} failed
   * @param {(took: number) => number} pause says how long to wait, after a round of so many milliseconds
   */
  constructor(work, failed, pause) {
    document.addEventListener("visibilitychange", this.again);
    void (async () => {
      while (!this.#stopped) {
        const { signal } = (this.#round = new AbortController());
        const began = performance.now();
        if (!document.hidden) await work(signal).catch((error) => signal.aborted || failed(error));
        if (signal.aborted) continue;
        await new Promise((resolve) => {
          this.#wake = () => resolve(null);
          if (!document.hidden) setTimeout(resolve, pause(performance.now() - began));
        });
      }
    })();
  }

  /** Begins the next round now. */
  again = () => {
    this.#round.abort();
    this.#wake();
  };

  stop() {
    this.#stopped = true;
    document.removeEventListener("visibilitychange", this.again);
    this.again();
  }
}

/**
 * Is a pause for a Loop that leaves the machine nine tenths of its time.
 * @param {number} took
 */
export function politely(took) {
  return Math.min(Math.max(1500, 10 * took), 30000);
}
