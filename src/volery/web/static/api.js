// The server. The token travels in a header: a cookie would go to every port of this host.
import { redraw } from "./dom.js";
import { token } from "./token.js";
import { t } from "./words.js";

const RETRY_MS = 500;

export const link = { isDown: false, isLocked: false };

function note(change) {
  if (Object.entries(change).some(([name, value]) => link[name] !== value)) redraw();
  Object.assign(link, change);
}

async function send(path, { headers, ...options }) {
  const Authorization = `Bearer ${token()}`;
  let response;
  try {
    response = await fetch(`/api${path}`, { ...options, headers: { Authorization, ...headers } });
  } catch (error) {
    if (error.name !== "AbortError") note({ isDown: true });
    throw new Error(t("link.unreachable"));
  }
  note({ isDown: false, isLocked: response.status === 401 });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: response.statusText }));
  throw Object.assign(new Error(error), { status: response.status });
}

export async function call(method, path, value) {
  const headers = { "Content-Type": "application/json" };
  return (await send(path, { method, headers, body: JSON.stringify(value) })).json();
}

const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

async function untilSeen() {
  while (document.hidden) {
    await new Promise((wake) =>
      document.addEventListener("visibilitychange", wake, { once: true }),
    );
  }
}

/**
 * The latest `value` at a path, or its `error`. It is fetched again after `refresh()`, and after
 * `every(value)` milliseconds where that is a number.
 */
export function watch(path, signal, every = () => null) {
  const feed = { value: undefined, error: null };
  (async () => {
    while (!signal.aborted) {
      const refreshed = new Promise((wake) => (feed.refresh = wake));
      let wait = RETRY_MS;
      try {
        feed.value = await (await send(path, { signal })).json();
        feed.error = null;
        wait = every(feed.value);
      } catch (error) {
        if (error.status) feed.error = error.message;
      }
      redraw();
      await Promise.race(wait ? [refreshed, sleep(wait)] : [refreshed]);
      await untilSeen();
    }
  })();
  return feed;
}

/**
 * Hands each batch of server-sent events to `take`, and goes on from the last after a break.
 * A hidden tab hangs up, since a browser gives all its tabs only six connections to one server.
 */
export async function follow(path, signal, take, onBreak) {
  let lastId = "0";
  while (!signal.aborted) {
    await untilSeen();
    const hidden = new AbortController();
    const either = AbortSignal.any([signal, hidden.signal]);
    document.addEventListener("visibilitychange", () => hidden.abort(), { signal: either });
    try {
      const { body } = await send(path, { signal: either, headers: { "Last-Event-ID": lastId } });
      const reader = body.pipeThrough(new TextDecoderStream()).getReader();
      for (let rest = "", read; !(read = await reader.read()).done;) {
        const text = rest + read.value;
        const end = text.lastIndexOf("\n\n") + 1;
        rest = text.slice(end);
        const events = [];
        for (const line of text.slice(0, end).split("\n")) {
          if (line.startsWith("id: ")) lastId = line.slice(4);
          else if (line.startsWith("data: ")) events.push(JSON.parse(line.slice(6)));
        }
        take(events);
      }
    } catch {
      // The next try tells whether the server is down.
    }
    hidden.abort();
    onBreak();
    await sleep(RETRY_MS);
  }
}

/** What a button or form does: one run at a time, with its `error` kept for the view. */
export function action() {
  const state = { isBusy: false, error: null };
  state.run = async (work) => {
    if (state.isBusy) return;
    Object.assign(state, { isBusy: true, error: null });
    redraw();
    await work().catch((error) => (state.error = error.message));
    state.isBusy = false;
    redraw();
  };
  return state;
}
