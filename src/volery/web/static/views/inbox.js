// The questions that plans put to the operator, each with a box for its answer.
import { action, call } from "../api.js";
import { h } from "../dom.js";
import { block, composer } from "../parts.js";
import { t } from "../words.js";

/** Returns a function that draws a list of open questions. */
export function openInbox(onAnswer) {
  const sendings = {};

  function question({ plan, id, class: kind, task, question }) {
    const key = `${plan}/${id}`;
    const send = (text) =>
      call("POST", `/swarms/${plan}/answers`, { escalation: id, text }).then(onAnswer);
    return h(
      "li.callout",
      { key },
      h(
        "p",
        h("b", `${kind} ${t(`class.${kind}`)}`),
        " · ",
        h("a", { href: `#/swarms/${plan}/plan` }, [plan, task].filter(Boolean).join(" / ")),
      ),
      block(question),
      composer({
        label: t("inbox.label", { id }),
        placeholder: t("inbox.placeholder"),
        submit: t("inbox.submit"),
        sending: (sendings[key] ??= action()),
        send,
      }),
    );
  }

  return (questions) =>
    questions.length > 0 &&
    h("section.inbox", h("h2", t("inbox.title")), h("ul.stack", questions.map(question)));
}
