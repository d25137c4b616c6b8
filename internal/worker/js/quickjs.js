/**
 * Runs the core under QuickJS, and returns the function that takes each frame and each timer's ID.
 * @param {typeof core} startCore
 */
function quickjs(startCore) {
  /** @type {Record<string, any>} */
  const global = globalThis;
  const { defineProperty, create } = Object, { eval: evaluate, InternalError } = global;
  /** @type {Go} */
  const go = create(null);
  for (const name of /** @type {const} */ (["send", "exit", "load", "compile", "failing", "addIntl", "convert", "schedule", "unschedule"])) {
    go[name] = global["go$" + name];
    delete global["go$" + name];
  }

  // Parsing is most of the start, so a script is read when a program first needs it.
  const loaded = create(null);
  /** @param {string} script */
  const need = (script) => (loaded[script] ??= go.load(script));
  /** @type {(script: string, target: object, ...names: string[]) => void} */
  function offer(script, target, ...names) {
    /** @type {Record<string, unknown>} */
    let exports;
    for (const name of names) {
      /** @param {unknown} value */
      const set = (value) => void defineProperty(target, name, { value, writable: true, configurable: true });
      const get = () => (set((exports ??= need(script)(go))[name]), exports[name]);
      defineProperty(target, name, { get, set, configurable: true });
    }
  }
  offer("url", global, "URL", "URLSearchParams");
  offer("text", global, "TextEncoder", "TextDecoder", "atob", "btoa");
  offer("extras", global, "structuredClone", "queueMicrotask");
  offer("extras", Array, "fromAsync");

  const { receive, fail } = startCore({
    send: go.send,
    exit: go.exit,
    compile: go.compile,
    evaluate: (code) => evaluate(code),
    file: "<input>",
    inspect: (value) => need("inspect")(value),
    trace: () => need("trace"),
    booting(code) {
      if (code.includes("Intl") || code.includes("toLocale")) go.addIntl();
    },
    failing(/** @type {any} */ error) {
      if (error === null || (error instanceof InternalError && error.message === "out of memory")) go.failing(error !== null);
    },
  });
  go.fail = fail;

  /** @type {Record<number, {run: Function, args: unknown[], every: number}>} */
  const timers = create(null);
  let lastTimer = 0;
  /** @param {boolean} repeats */
  const setter = (repeats) => (/** @type {Function} */ run, /** @type {number} */ delay, /** @type {unknown[]} */ ...args) => {
    if (typeof run !== "function") throw new TypeError("a timer needs a function");
    delay = delay >= 1 && delay < 2 ** 31 ? delay | 0 : 0;
    timers[++lastTimer] = { run, args, every: repeats ? delay || 1 : 0 };
    go.schedule(lastTimer, delay);
    return lastTimer;
  };
  global.setTimeout = setter(false);
  global.setInterval = setter(true);
  global.clearTimeout = global.clearInterval = (/** @type {number} */ id) => {
    if (timers[id]) go.unschedule(+id);
    delete timers[id];
  };

  go.send('{"type":"ready"}');
  return (/** @type {string | number} */ event) => {
    try {
      if (typeof event === "string") return receive(event);
      const { run, args, every } = timers[event];
      if (every) go.schedule(event, every);
      else delete timers[event];
      run(...args);
    } catch (error) {
      fail(error);
    }
  };
}
