// What scripts expect of any JavaScript host, and QuickJS lacks.

/** A stand-in for a value that JSON would turn into `{}`. */
function plain(value) {
  if (typeof value !== "object") return value;
  if (value instanceof BaseError) return { name: value.name, message: value.message, ...value };
  if (value instanceof Map) return Object.fromEntries(value);
  return value instanceof Set ? [...value] : value;
}

function show(value) {
  if (value instanceof BaseError) return describe(value);
  if (typeof value !== "object" || value instanceof RegExp) return String(value);
  if (value instanceof BasePromise) return "[Promise]";
  try {
    return stringify(value, (_, part) => (typeof part === "bigint" ? `${part}` : plain(part)));
  } catch {
    return Object.prototype.toString.call(value);
  }
}

const showAll = (values) => values.map(show).join(" ");

globalThis.console = {};
for (const level of ["log", "info", "debug", "warn", "error"]) {
  console[level] = (...values) => note("console", { level, text: showAll(values) });
}

/** Nothing can catch what a callback throws, so that ends the script. */
function schedule(callback, values = []) {
  BasePromise.resolve()
    .then(() => void callback(...values))
    .catch(fail);
}

const MAX_DELAY_MS = 2 ** 31 - 1;
const timers = new Set();

globalThis.setTimeout = (callback, delay, ...values) => {
  if (typeof callback !== "function") throw mistake("setTimeout needs a function");
  const ms = Math.min(Math.max(Math.ceil(delay) || 0, 0), MAX_DELAY_MS);
  const fire = () => {
    timers.delete(id);
    BasePromise.resolve(callback(...values)).catch(fail);
  };
  const id = send("timer", { ms }, { resolve: () => schedule(fire) });
  timers.add(id);
  return id;
};

globalThis.clearTimeout = (id) => {
  if (timers.delete(id) && withdraw(id)) note("cancel", { id });
};

globalThis.queueMicrotask = (callback) => schedule(callback);

// The built-in one reads a clock that starts again in each process.
const timeOrigin = Date.now();
globalThis.performance = { timeOrigin, now: () => Date.now() - timeOrigin };

globalThis.structuredClone = (value) => clone(value, new Map());

const UNCLONEABLE = [BasePromise, WeakMap, WeakSet, WeakRef];

function clone(value, copies) {
  const type = typeof value;
  if (value === null || (type !== "object" && type !== "function" && type !== "symbol"))
    return value;
  if (copies.has(value)) return copies.get(value);
  if (type !== "object" || UNCLONEABLE.some((kind) => value instanceof kind)) {
    throw new DOMException(`${show(value)} could not be cloned`, "DataCloneError");
  }
  const copy = shell(value, copies);
  copies.set(value, copy);
  if (value instanceof Map) {
    for (const [key, item] of value) copy.set(clone(key, copies), clone(item, copies));
  } else if (value instanceof Set) {
    for (const item of value) copy.add(clone(item, copies));
  } else if (!ArrayBuffer.isView(value) && !(value instanceof String)) {
    for (const key of Object.keys(value)) {
      // Defined and not assigned, since a key may be "__proto__".
      const field = { writable: true, enumerable: true, configurable: true };
      Object.defineProperty(copy, key, { ...field, value: clone(value[key], copies) });
    }
  }
  return copy;
}

/** A copy of an object without its entries or fields. */
function shell(value, copies) {
  if (Array.isArray(value)) return new Array(value.length);
  if (value instanceof Map) return new Map();
  if (value instanceof Set) return new Set();
  if (value instanceof Date) return new Date(value);
  if (value instanceof RegExp) return new RegExp(value);
  if (value instanceof ArrayBuffer) return value.slice(0);
  if (ArrayBuffer.isView(value)) {
    const length = value.length ?? value.byteLength;
    return new value.constructor(clone(value.buffer, copies), value.byteOffset, length);
  }
  if (value instanceof BaseError) {
    const error = Object.setPrototypeOf(new BaseError(value.message), Object.getPrototypeOf(value));
    return Object.assign(error, { stack: value.stack });
  }
  return [Number, String, Boolean].some((box) => value instanceof box)
    ? Object(value.valueOf())
    : {};
}
