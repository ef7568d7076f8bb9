// How a swarm stands, what it has cost, and the buttons that steer it.
import { call } from "../api.js";
import { h } from "../dom.js";
import { badge, block, button, composer, facts, meter, problem } from "../parts.js";
import { count, duration, moment, money, t, tokens } from "../words.js";

/** The flag that a pause asks for, and the limit of the API that it stands for. */
const LIMITS = { "--max-total": "maxTotal", "--max-tokens": "maxTokens", "--max-cost": "maxCost" };

export function heading(swarm) {
  const { board, steering, stopping } = swarm;
  const standing = swarm.standing.value;
  const post = (verb, value) =>
    call("POST", `${swarm.path}/${verb}`, value).then(swarm.standing.refresh);
  const steer = (verb, value) => steering.run(() => post(verb, value));
  const control = (verb, kind) =>
    button(t(`swarm.${verb}`), () => steer(verb), { kind, disabled: steering.isBusy });
  // Apart from the rest, so that it can cut short a pause that waits for a slow reply.
  const stop = () => confirm(t("swarm.stopSure")) && stopping.run(() => post("stop"));
  const hasAnswered = standing.kind === "ask" && !standing.canStop;
  return h(
    "header.stack",
    h(
      "div.title",
      h(
        "div",
        h("h1", standing.name),
        h(
          "small",
          [standing.id, t(`kind.${standing.kind}`), moment(standing.createdAt)].join(" · "),
        ),
      ),
      h("span.standing", { role: "status" }, badge(standing.status)),
      h(
        "div.controls",
        standing.status === "running"
          ? control("pause", "plain")
          : standing.canResume && control("resume", "primary"),
        standing.canStop &&
          button(t("swarm.stop"), stop, { kind: "danger", disabled: stopping.isBusy }),
      ),
    ),
    !hasAnswered && problem(stopping.error ?? steering.error),
    steering.isBusy && standing.status === "running" && h("p.callout", t("swarm.pausing")),
    halt(standing, steer),
    denials(standing),
    figures(board, standing),
    standing.answer != null &&
      h("section.card.answer", h("h2", t("swarm.answer")), block(standing.answer)),
    hasAnswered &&
      composer({
        label: t("ask.followUp"),
        placeholder: t("ask.followUp"),
        submit: t("ask.send"),
        sending: steering,
        send: (prompt) => post("messages", { prompt }),
      }),
  );
}

function figures(board, standing) {
  const waiting = standing.canStop ? board.waiting : 0;
  const counts = { ...board.counts, queued: board.counts.queued + waiting };
  const total = board.children.length + waiting;
  const until =
    standing.status === "running" ? Date.now() / 1000 : (standing.haltedAt ?? board.lastAt);
  return h(
    "div.card.figures",
    facts([
      [t("swarm.ended"), `${count(total - counts.queued - counts.running)} / ${count(total)}`],
      [t("swarm.tokens"), tokens(board.usage)],
      [t("swarm.cost"), money(board.usage.costUsd)],
      [t("swarm.time"), duration(until - standing.createdAt - standing.pausedSeconds)],
    ]),
    meter(counts),
    board.narration && h("p.narration", board.narration),
  );
}

function halt({ status, error, remedy, canResume }, steer) {
  if (status === "interrupted") return h("p.callout", t("swarm.interrupted"));
  const [flag, suggested] = remedy?.split(" ") ?? [];
  const limit = canResume && LIMITS[flag];
  const onsubmit = (event) => {
    event.preventDefault();
    steer("resume", { [limit]: event.target.limit.valueAsNumber });
  };
  const input = {
    name: "limit",
    type: "number",
    min: 0,
    step: "any",
    required: true,
    value: Number(suggested) || null,
  };
  return (
    error &&
    h(
      status === "failed" ? "div.callout.bad" : "div.callout",
      h("p", error),
      limit &&
        h(
          "form.inline",
          { onsubmit },
          h("label.inline", t(`limit.${limit}`), h("input", input)),
          h("button.plain", t("limit.raise")),
        ),
    )
  );
}

function denials({ denials, missingGrants }) {
  const lines = Object.entries(denials).map(([tool, times]) =>
    h("p", t("swarm.denied", { tool, times, grant: missingGrants[tool] })),
  );
  return lines.length > 0 && h("div.callout", lines);
}
