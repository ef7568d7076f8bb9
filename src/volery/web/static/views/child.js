// One child: its transcript as it is written, its denials and its result.
import { action, call, watch } from "../api.js";
import { h } from "../dom.js";
import { badge, block, button, facts, nameOf, problem } from "../parts.js";
import { duration, money, t, tokens } from "../words.js";

const isLive = (child) => ["queued", "running"].includes(child.status);

export function openChild(signal, swarm, number) {
  const path = `${swarm.path}/children/${encodeURIComponent(number)}`;
  const feed = watch(path, signal, (child) => isLive(child) && 250);
  const stopping = action();
  const opener = document.activeElement;
  const focusing = requestAnimationFrame(() => document.querySelector(".child")?.focus());

  function close() {
    cancelAnimationFrame(focusing);
    location.hash = swarm.here;
    opener.focus();
  }
  addEventListener("keydown", (event) => event.key === "Escape" && close(), { signal });

  return () => {
    const child = feed.value;
    const stop = () => stopping.run(() => call("POST", `${path}/stop`).then(feed.refresh));
    const canStop = child && isLive(child) && swarm.standing.value.status === "running";
    return h(
      "aside.child",
      { key: number, tabindex: -1, "aria-label": t("child.name") },
      h(
        "header.title",
        h(
          "div",
          h("h2", child ? nameOf(child) : `#${number}`),
          h("small", [child?.runId, child?.phase].filter(Boolean).join(" · ")),
        ),
        child && badge(child.status),
        h(
          "div.controls",
          canStop && button(t("child.stop"), stop, { kind: "danger", disabled: stopping.isBusy }),
          button("✕", close, { "aria-label": t("child.close") }),
        ),
      ),
      h("div.stack", problem(feed.error ?? stopping.error), child ? story(child) : []),
    );
  };
}

function story(child) {
  const denials = Object.entries(child.denials ?? {});
  return [
    facts([
      [t("child.model"), child.model],
      [t("swarm.tokens"), tokens(child.usage)],
      [t("swarm.cost"), money(child.usage?.costUsd)],
      child.startedAt && [
        t("swarm.time"),
        duration((child.endedAt ?? Date.now() / 1000) - child.startedAt),
      ],
      child.branch && [t("child.branch"), child.branch],
    ]),
    child.reused && h("p.muted", t("child.reused")),
    denials.length > 0 &&
      h(
        "div.callout",
        denials.map(([tool, times]) => h("p", t("child.denied", { tool, times }))),
      ),
    child.outcome && result(child.outcome),
    h("h3", t("child.transcript")),
    h(
      "ol.transcript",
      said("user", t("child.task"), block(child.task.prompt ?? "")),
      child.attempts.flatMap((attempt) => [
        child.attempts.length > 1 && opening(attempt),
        ...attempt.messages.map(message),
        attempt.handoff && parting(attempt.handoff),
      ]),
      child.draft && said("assistant", t("child.writing"), block(child.draft)),
    ),
  ];
}

function result({ result = "", structured = result, error, schemaError }) {
  return h(
    "section.stack.result",
    problem(error ?? schemaError),
    structured !== "" && [h("h3", t("child.result")), block(structured)],
  );
}

const said = (role, title, ...content) =>
  h("li", { "data-role": role }, h("small", title), ...content);

const opening = ({ number, account, model }) =>
  h(
    "li.attempt",
    h("h3", t("child.attempt", { number })),
    h("small", [account, model].filter(Boolean).join(" · ")),
  );

function parting({ reason, intent, intentMissing, refusals, packet }) {
  const lists = Object.entries(intent).filter(([, items]) => items.length);
  return said(
    "handoff",
    t("child.handedOff", { reason: t(`reason.${reason}`) }),
    intentMissing && h("p", t("child.noIntent")),
    h(
      "dl",
      lists.flatMap(([name, items]) => [
        h("dt", t(`intent.${name}`)),
        ...items.map((item) => h("dd", item)),
      ]),
    ),
    refusals.map(problem),
    h("small", packet),
  );
}

function message({ role, text = "", calls = [], name, isError }) {
  if (role === "tool")
    return said(
      isError ? "error" : role,
      t(isError ? "child.toolFailed" : "child.toolSaid", { name }),
      block(text, "code"),
    );
  const asked = calls.map((call) =>
    h(
      "div.call",
      h("b", t("child.calls", { name: call.name })),
      block(spelledOut(call.arguments), "code"),
    ),
  );
  return said(role, t(`role.${role}`), text && block(text), asked);
}

/** One argument to a line, so that a script or a file reads as it was written. */
function spelledOut(json) {
  const line = ([name, value]) =>
    `${name}: ${typeof value === "string" ? value : JSON.stringify(value, null, 2)}`;
  try {
    return json.startsWith("{") ? Object.entries(JSON.parse(json)).map(line).join("\n") : json;
  } catch {
    return json;
  }
}
