// Every swarm of every process, under the box that starts a parent session.
import { action, call, watch } from "../api.js";
import { h } from "../dom.js";
import { badge, composer, empty, meter, paged, problem, tally } from "../parts.js";
import { moment, money, t, tokens } from "../words.js";
import { openInbox } from "./inbox.js";

export function openList(signal) {
  const swarms = watch("/swarms", signal, () => 1000);
  const session = watch("/session", signal);
  let questions;
  const inbox = openInbox(() => questions.refresh());
  const sending = action();
  const memory = {};

  async function send(prompt) {
    const { id } = await call("POST", "/swarms", { prompt });
    location.hash = `#/swarms/${id}`;
  }

  return () => {
    // After the list, which it would slow: the server reads every swarm for each.
    questions ??= swarms.value && watch("/inbox", signal, () => 2000);
    const [shown, more] = paged(swarms.value ?? [], memory);
    document.title = t("nav.brand");
    return h(
      "main.page",
      h("h1", t("nav.swarms")),
      inbox(questions?.value ?? []),
      composer({
        label: t("ask.label"),
        placeholder: t("ask.placeholder"),
        submit: t("ask.submit"),
        note: session.value && surroundings(session.value),
        sending,
        send,
      }),
      problem(swarms.error ?? session.error),
      swarms.value && (shown.length ? h("ul.swarms", shown.map(row)) : empty(t("list.empty"))),
      more,
    );
  };
}

function surroundings({ model, workspace, labs }) {
  return [
    t("ask.where", { model: model ?? t("ask.embedded"), workspace }),
    !labs.swarm && h("a", { href: "#/settings/labs" }, t("ask.swarmOff")),
  ];
}

function row(swarm) {
  return h(
    "li",
    { key: swarm.id },
    h(
      "a",
      { href: `#/swarms/${swarm.id}` },
      h(
        "div.what",
        h("strong", swarm.name),
        h("small", [swarm.id, t(`kind.${swarm.kind}`), moment(swarm.createdAt)].join(" · ")),
      ),
      h("div.how-far", meter(swarm.counts), tally(swarm.counts)),
      h(
        "div.spent",
        h("span", money(swarm.usage.costUsd)),
        h("small", t("common.tokens", { tokens: tokens(swarm.usage) })),
      ),
      badge(swarm.status),
    ),
  );
}
