/**
 * The child's side of the control protocol. The program may replace any built-in, so all
 * that values pass through is taken beforehand.
 * @param {Engine} engine
 */
function core(engine) {
  const { Error, TypeError, Promise, globalThis: global } = globalThis;
  const { create, defineProperty, getPrototypeOf, keys: keysOf, is, prototype: plainObject } = Object;
  const { isArray, prototype: plainArray } = Array;
  const { parse, stringify } = JSON;
  const { ownKeys } = Reflect;
  /** @type {(text: string, start: number, end: number) => string} */
  const slice = Function.prototype.call.bind(String.prototype.slice);

  /** @type {(target: object, key: PropertyKey, value: unknown) => void} */
  const put = (target, key, value) => {
    defineProperty(target, key, /** @type {{}} */ ({ __proto__: null, value, writable: true, enumerable: true, configurable: true }));
  };

  let finished = false, room = 0, lastID = 0;
  /** @type {Record<number, {resolve(value: unknown): void, reject(error: unknown): void, error: Error, explain(error: Error, message: string): Error}>} */
  const pending = create(null);
  /** @type {Layout} */
  const layout = { file: engine.file, outer: 0, inner: 0, mappings: null };

  /**
   * Returns the wire's form of a value, with the least size of its JSON, or throws.
   * @param {any} value
   * @param {boolean} lenient drops properties that are undefined
   */
  function flatten(value, lenient) {
    /** @type {Walk | null} */
    let level = null, list = "", size = 0;
    for (;;) {
      let item = "", refused = "";
      const type = typeof value;
      if (type === "string") item = stringify(value);
      else if (type === "boolean" || value === null) item = `${value}`;
      else if (type === "number" && value - value === 0 && !is(value, -0)) item = `${value}`;
      else if (type === "number") refused = value === 0 ? "-0" : `${value}`;
      else if (type !== "object") refused = type === "undefined" ? type : `a ${type}`;
      else if (level !== null && level.landmark === value) refused = "a cycle";
      else {
        const prototype = getPrototypeOf(value), own = ownKeys(value);
        // The ancestor at the last depth that is a power of two comes again in any cycle.
        /** @type {number} */
        const depth = level === null ? 1 : level.depth + 1;
        /** @type {Walk} */
        const entered = { keys: null, values: value, length: 0, next: 0, up: level, depth, landmark: depth & (depth - 1) ? level?.landmark : value };
        if (isArray(value)) {
          const length = (entered.length = value.length);
          if (prototype !== plainArray) refused = "an instance of a class";
          else if (own.length !== length + 1 || own[length] !== "length") refused = "an array with holes or extra properties";
          item = `{"kind":"array","length":${length}}`;
        } else if (prototype !== plainObject && prototype !== null) {
          refused = "an instance of a class, such as a Date or a Map";
        } else {
          // Both lists are as long as they need be, so no setter of a prototype sees a write.
          const keys = (entered.keys = keysOf(value)), values = (entered.values = /** @type {unknown[]} */ (own));
          if (keys.length !== own.length) refused = "an object with symbols or hidden properties";
          for (let i = 0; i < keys.length && !refused; i++) {
            const key = keys[i], child = value[key];
            if (lenient && child === undefined) continue;
            item += entered.length ? "," + stringify(key) : stringify(key);
            keys[entered.length] = key;
            values[entered.length++] = child;
          }
          size += item.length;
          item = `{"kind":"object","keys":[${item}]}`;
        }
        if (!refused) {
          level = entered;
          size += 2 - item.length;
        }
      }
      if (refused) throw new TypeError(`found ${refused}${pathOf(level)}`);
      list += list ? "," + item : item;
      size += item.length;
      while (level !== null && level.next === level.length) level = level.up;
      if (level === null) return { list: `[${list}]`, size };
      value = level.values[level.next++];
    }
  }

  /** @param {Walk | null} level */
  function pathOf(level) {
    let path = "";
    for (; level !== null && path.length < 200; level = level.up) {
      path = (level.keys ? `.${level.keys[level.next - 1]}` : `[${level.next - 1}]`) + path;
    }
    return path && ` at ${level ? "…" : ""}${path}`;
  }

  /** @param {Flat} list */
  function nest(list) {
    /** @type {Fill | null} */
    let level = null, root;
    for (let i = 0; i < list.length; i++) {
      const item = list[i], marker = typeof item === "object" ? item : null;
      const value = marker === null ? item : marker.kind === "array" ? [] : {};
      if (level === null) root = value;
      else {
        const key = level.keys ? level.keys[level.next++] : level.next++;
        if (key in level.node) put(level.node, key, value);
        else level.node[key] = value;
      }
      if (marker !== null) {
        const keys = marker.kind === "object" ? marker.keys : null;
        level = { node: value, keys, length: marker.kind === "array" ? marker.length : marker.keys.length, next: 0, up: level };
      }
      while (level !== null && level.next === level.length) level = level.up;
    }
    return root;
  }

  /** @param {string} json */
  function finish(json) {
    if (!finished) engine.send(json);
    finished = true;
    engine.exit?.();
  }

  /** @type {(kind: string, message: string) => void} */
  function finishWith(kind, message) {
    const quoted = stringify(message);
    finish(quoted.length > room ? '{"type":"output-limit"}' : `{"type":"done","error":{"kind":"${kind}","message":${quoted}}}`);
  }

  /** @param {string} text */
  function log(text) {
    if (finished) return;
    const quoted = stringify(text);
    if (quoted.length <= room) {
      room -= quoted.length + 1;
      return engine.send(`{"type":"log","text":${quoted}}`);
    }
    // The host keeps what fits. The cut must not fall inside an escape.
    let end = room, last = end - 1, run = 0;
    while (last > end - 6 && quoted[last] !== "\\") last--;
    while (quoted[last - run] === "\\") run++;
    if (run % 2) end = last;
    if (end > 1) engine.send(`{"type":"log","text":${slice(quoted, 0, end)}"}`);
    finish('{"type":"output-limit"}');
  }

  /** @param {unknown} value */
  function show(value) {
    if (typeof value === "string") return value;
    try {
      return value instanceof Error ? engine.trace()(value, layout) : engine.inspect(value);
    } catch {
      try {
        return `${value}`;
      } catch {
        return `[${typeof value} that cannot be shown]`;
      }
    }
  }

  /** @param {unknown} error */
  function fail(error) {
    if (finished) return;
    engine.failing?.(error);
    finishWith("exception", show(error));
  }

  /** @param {unknown} value */
  function succeed(value) {
    if (value === undefined) return finish('{"type":"done"}');
    let flat;
    try {
      flat = flatten(value, false);
    } catch (error) {
      engine.failing?.(error);
      return finishWith("invalid-output", `the returned value must be lossless JSON: ${messageOf(error)}`);
    }
    finish(flat.size > room + 1 ? '{"type":"output-limit"}' : `{"type":"done","value":${flat.list}}`);
  }

  /** @param {any} error */
  const messageOf = (error) => show(error?.message ?? error);

  /** @param {Namespace} namespace */
  function bind({ global: name, names, errorClass, lenient = false }) {
    /** @type {new () => Error} */
    let Failure = Error;
    if (errorClass) {
      Failure = { [errorClass.name]: class extends Error {} }[errorClass.name];
      defineProperty(Failure.prototype, "name", { value: errorClass.name, writable: true, configurable: true });
      put(global, errorClass.name, Failure);
    }
    const members = create(null);
    for (const member of names) {
      const address = `"global":${stringify(name)},"name":${stringify(member)}`;
      /** @type {(error: Error, message: string) => Error} */
      const explain = (error, message) => {
        defineProperty(error, "message", /** @type {{}} */ ({ __proto__: null, value: message, writable: true, configurable: true }));
        if (errorClass) put(error, errorClass.memberNameProperty, member);
        return error;
      };
      members[member] = (/** @type {unknown} */ argument) => {
        const error = new Failure(); // now, while the stack has the caller's line
        return new Promise((resolve, reject) => {
          let flat;
          try {
            flat = flatten(lenient && argument === undefined ? {} : argument, lenient);
          } catch (cause) {
            return reject(explain(error, `${name}.${member}: arguments must be lossless JSON: ${messageOf(cause)}`));
          }
          if (finished) return;
          pending[++lastID] = { resolve, reject, error, explain };
          engine.send(`{"type":"call","id":${lastID},${address},"args":${flat.list}}`);
        });
      };
    }
    put(global, name, members);
  }

  /**
   * Returns the program as a function, or else why it is none.
   * @param {string} code
   */
  function parseProgram(code) {
    // After a stray brace the label is out of reach, so the text cannot leave its function.
    const before = 'async function main$(){"use strict";body$:{', wrapped = `${before}${code}\n;break body$}}`;
    const opening = "(function(){";
    /** @param {string} script */
    const load = (script) => engine.evaluate(`${opening}${script}\n;return main$})()`);
    layout.outer = opening.length;
    layout.inner = before.length;
    // What parses as JavaScript needs no compiler, unless it may have type arguments, as f<T>(x) has.
    if (!code.includes("<") || !/[^=]>\s*[(`/]/.test(code)) {
      try {
        return load(wrapped);
      } catch (error) {
        if (/stack/.test(messageOf(error))) return "SyntaxError: the program is nested too deeply";
      }
    }
    /** @type {Compiled} */
    const { code: script, mappings, error } = parse(engine.compile(wrapped));
    if (error === null) {
      layout.mappings = mappings;
      return load(script);
    }
    const line = code.split("\n")[error.line - 1];
    if (line === undefined) return "SyntaxError: the program ends too early, or its brackets do not match";
    const advice = /^\s*(import|export)\b(?!\s*[(.])/.test(line)
      ? ": a program is the body of an async function, so use return in place of export, and under Node await import(…) in place of import"
      : "";
    return `SyntaxError: ${error.message}${advice}\n    at program:${error.line}:${Math.max(error.column - (error.line === 1 ? before.length : 0), 1)}`;
  }

  /** @param {Extract<Message, {type: "boot"}>["data"]} data */
  async function boot({ code, namespaces, maxOutputBytes }) {
    room = maxOutputBytes - 2;
    try {
      engine.booting?.(code);
      const main = parseProgram(code);
      if (typeof main === "string") return finishWith("exception", main);
      namespaces.forEach(bind);
      succeed(await main());
    } catch (error) {
      fail(error);
    }
  }

  /** @param {string} json */
  function receive(json) {
    /** @type {Message} */
    const message = parse(json);
    if (message.type === "boot") return void boot(message.data);
    const call = pending[message.id];
    delete pending[message.id];
    if (message.ok) call?.resolve(nest(message.value));
    else call?.reject(call.explain(call.error, message.message));
  }

  const console = (global.console ??= /** @type {Console} */ ({}));
  for (const level of /** @type {const} */ (["log", "info", "warn", "error", "debug"])) {
    console[level] = (...values) => {
      let text = "";
      for (let i = 0; i < values.length; i++) text += i ? " " + show(values[i]) : show(values[i]);
      log(text);
    };
  }
  return { receive, log, fail };
}
