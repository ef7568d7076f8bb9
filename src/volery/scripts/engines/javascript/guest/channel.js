// Calls to the host, their answers, and the script's ending.

const { parse, stringify } = JSON;
const BasePromise = Promise;

let outbox = [];
let ending;
let lastId = 0;
let tokensSpent = 0;
/** The waiter of each open call, by its id. QuickJS is slower with a Map. */
const pending = { __proto__: null };
let pendingCount = 0;
const unseenFailures = new Map();

class SwarmAgentError extends Error {}
class SwarmRefusedError extends Error {}
class ToolError extends Error {}
const ERRORS = { __proto__: null, SwarmAgentError, SwarmRefusedError, ToolError, TypeError };
for (const type of [SwarmAgentError, SwarmRefusedError, ToolError]) {
  Object.defineProperty(type.prototype, "name", { value: type.name, writable: true });
  globalThis[type.name] = type;
}

/** Errors that say a call was wrong or not allowed, as opposed to work that failed. */
const mistakes = new WeakSet();

function mistake(message) {
  const error = new TypeError(message);
  mistakes.add(error);
  return error;
}

const isOutOfMemory = (error) =>
  error instanceof InternalError && error.message === "out of memory";

function post(id, op, params) {
  if (!ending) outbox.push(`[${id},"${op}",${stringify(params)}]`);
}

const note = (op, params) => post(0, op, params);
const warn = (text) => note("console", { level: "warn", text });

/** Posts a call, and returns its id. `waiter` has the `resolve` and `reject` for its answer. */
function send(op, params, waiter) {
  post(lastId + 1, op, params);
  pending[++lastId] = waiter;
  pendingCount += 1;
  return lastId;
}

/** The waiter of a call that is open, and is so no more. */
function withdraw(id) {
  const waiter = pending[id];
  if (waiter && delete pending[id]) pendingCount -= 1;
  return waiter;
}

// QuickJS reports no unhandled rejections. But `await` and `then` both read a promise's
// `constructor`, which shows whether anything took an interest in it.
const SEEN = Symbol("seen");
const watched = Object.create(BasePromise.prototype, {
  constructor: {
    get() {
      this[SEEN] = true;
      unseenFailures.delete(this);
      return BasePromise;
    },
  },
});

/**
 * A promise of a call's answer. It rejects, and never throws, if `makeParams` does.
 * An error of the class `nullable` gives null instead.
 */
function request(op, makeParams, unwrap, nullable) {
  const { promise, resolve, reject } = BasePromise.withResolvers();
  const waiter = { promise, resolve, reject, unwrap, nullable, stack: rawStack() };
  try {
    send(op, makeParams(), waiter);
  } catch (error) {
    rejectCall(waiter, error);
  }
  return Object.setPrototypeOf(promise, watched);
}

function rejectCall({ promise, reject }, error) {
  if (!promise) return fail(error);
  if (!promise[SEEN]) unseenFailures.set(promise, error);
  reject(error);
}

function settle([id, ok, value]) {
  const waiter = withdraw(id);
  if (!waiter) return;
  if (ok) return waiter.resolve(waiter.unwrap ? waiter.unwrap(value) : value);
  const { name, message, ...fields } = value;
  countTokens(fields.spent);
  if (name === waiter.nullable?.name) return waiter.resolve(null);
  const error = new (ERRORS[name] ?? BaseError)(message);
  Object.assign(error, fields, { name }).stack = readStack(waiter.stack);
  if (name === "TypeError" || name === "SwarmRefusedError") mistakes.add(error);
  rejectCall(waiter, error);
}

function countTokens(spent) {
  if (spent > tokensSpent) tokensSpent = spent;
}

function reportUnseenFailures() {
  for (const error of unseenFailures.values()) warn(`Unhandled rejection: ${describe(error)}`);
  unseenFailures.clear();
}

function end(state, json) {
  reportUnseenFailures();
  ending ??= `"${state}",${json}`;
}

function finish(value) {
  const json = stringify(value, (_, part) => {
    if (part instanceof BasePromise) throw new TypeError("the result holds a promise: await it");
    return plain(part);
  });
  end("returned", json ?? "null");
}

function fail(error) {
  if (isOutOfMemory(error)) return end("exhausted", "null");
  let message = "The script threw a value that cannot be shown.";
  try {
    message = describe(error);
  } catch {}
  end("threw", stringify(message));
}

/** What happened since the last time, as JSON. */
function drain() {
  // With no call left to wake the script, a lost rejection may be why it is stuck.
  if (!pendingCount) reportUnseenFailures();
  const calls = outbox.join();
  outbox = [];
  return `[[${calls}],${ending ?? '"parked",null'}]`;
}
