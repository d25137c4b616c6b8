// Each script declares one function, named as the file is. Go embeds them as they are.

/** What an engine gives the core. */
interface Engine {
  /** Writes one frame, before it returns. */
  send(json: string): void;
  /** Returns a Compiled, as JSON. It is called once at most. */
  compile(source: string): string;
  /** Evaluates a script, which stack traces then call `file`. */
  evaluate(code: string): () => Promise<unknown>;
  file: string;
  inspect(value: unknown): string;
  trace(): typeof trace;
  /** Hears of the program before it is parsed, and of an error that ends it. */
  booting?(code: string): void;
  failing?(error: unknown): void;
  /** Ends the process, once the last frame has been sent. */
  exit?(): void;
}

interface Compiled {
  code: string;
  /** As in a source map. */
  mappings: string;
  error: { message: string; line: number; column: number } | null;
}

/** How the evaluated script relates to the program's text. */
interface Layout {
  file: string;
  /** The characters that stand before the first line: of the compiler's output, and of its input. */
  outer: number;
  inner: number;
  /** Null if it was not compiled. */
  mappings: string | null;
}

interface Namespace {
  global: string;
  names: string[];
  errorClass?: { name: string; memberNameProperty: string };
  lenient?: boolean;
}

type Scalar = null | boolean | number | string;
type Flat = (Scalar | { kind: "array"; length: number } | { kind: "object"; keys: string[] })[];

type Message =
  | { type: "boot"; data: { code: string; namespaces: Namespace[]; maxOutputBytes: number } }
  | { type: "reply"; id: number; ok: true; value: Flat }
  | { type: "reply"; id: number; ok: false; message: string };

/** An array or an object on the way to the current item. */
interface Level<Up> {
  keys: string[] | null;
  length: number;
  next: number;
  up: Up | null;
}

interface Walk extends Level<Walk> {
  values: unknown[];
  depth: number;
  landmark: unknown;
}

interface Fill extends Level<Fill> {
  node: any;
}

/** The Go functions that quickjs.js finds among the globals, and one of its own. */
interface Go {
  send(json: string): void;
  load(script: string): any;
  compile(source: string): string;
  failing(certain: boolean): void;
  exit(): void;
  addIntl(): void;
  convert(how: "toUTF8" | "fromUTF8" | "fromValidUTF8" | "toBase64" | "fromBase64" | "toASCII" | "toIPv6", text: string): string | null;
  schedule(id: number, milliseconds: number): void;
  unschedule(id: number): void;
  /** Ends the run with an error that nothing can catch. */
  fail(error: unknown): void;
}
