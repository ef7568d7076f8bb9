// A plan: what it asks of the operator, its lead, tasks and lanes, its packets and its journal.
import { watch } from "../api.js";
import { h } from "../dom.js";
import { badge, facts, paged, problem, table } from "../parts.js";
import { clock, count, t } from "../words.js";
import { openInbox } from "./inbox.js";

/** The status whose shape and colour each stage borrows. The others are under way. */
const LOOKS = { waiting: "queued", merged: "done", stuck: "failed", parked: "paused" };

export function openPlan(signal, swarm) {
  const feed = watch(`${swarm.path}/plan`, signal);
  const inbox = openInbox(() => feed.refresh());
  const memory = {};
  let entries = swarm.board.journalEntries;
  return () => {
    if (entries !== swarm.board.journalEntries) feed.refresh();
    entries = swarm.board.journalEntries;
    const plan = feed.value;
    if (!plan) return problem(feed.error);
    const open = plan.escalations.filter((one) => one.open && swarm.standing.value.canStop);
    const [journal, more] = paged(plan.journal.toReversed(), memory);
    return [
      inbox(open.map((one) => ({ ...one, plan: plan.id }))),
      h("section.card", h("h2", plan.title), leadership(plan)),
      table(
        ["task", "stage", "lane", "evidence"].map((name) => t(`plan.${name}`)),
        plan.tasks.map((one) => task(swarm, plan, one)),
      ),
      plan.handoffs.length > 0 &&
        h("section", h("h2", t("plan.handoffs")), handoffs(plan.handoffs)),
      h("section", h("h2", t("plan.journal")), h("ol.card.log", journal.map(entry)), more),
    ];
  };
}

function leadership({ lead, branch, allow }) {
  return facts([
    [t("plan.lead"), lead.outside ? t("plan.outside") : (lead.account ?? "–")],
    [t("plan.epoch"), count(lead.epoch)],
    lead.succession.length > 0 && [t("plan.succession"), lead.succession.join(" → ")],
    [t("child.branch"), branch],
    allow.length > 0 && [t("plan.allow"), allow.join(", ")],
  ]);
}

function task(swarm, plan, { id, title, stage, after, evidence, failure }) {
  const lane = plan.lead.lanes.find((one) => one.task === id);
  const turn = lane?.runId?.split(".").at(-1);
  return h(
    "tr",
    h(
      "td",
      h("b", id),
      ` ${title}`,
      after.length > 0 && h("p", h("small", t("plan.after", { tasks: after.join(", ") }))),
    ),
    h("td", badge(LOOKS[stage] ?? "running", t(`stage.${stage}`))),
    h(
      "td",
      turn
        ? h("a", { href: `${swarm.here}?child=${turn}` }, lane.account ?? `#${turn}`)
        : lane?.account,
    ),
    h("td.wide", h("div.clipped", failure ?? evidence)),
  );
}

function handoffs(list) {
  const row = ({ who, epoch, reason, account, packet }) =>
    h(
      "tr",
      [who, count(epoch), t(`reason.${reason}`), account].map((text) => h("td", text)),
      h("td", { title: packet }, packet?.split("/").at(-1)),
    );
  return table(
    [t("plan.who"), t("plan.epoch"), t("child.cause"), t("child.account"), t("plan.packet")],
    list.map(row),
  );
}

const entry = ({ at, type, text }) =>
  h("li", h("time", clock(at)), h("small", t(`journal.${type}`)), h("pre.prose", text));
