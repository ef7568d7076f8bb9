// When each child waited and ran, under a chart of how many ran at once.
import { h } from "../dom.js";
import { empty, mark, nameOf, paged } from "../parts.js";
import { duration, t } from "../words.js";

const COLUMNS = 96;
const SHORTEST_SECONDS = 0.4;
const TICKS = [0, 0.25, 0.5, 0.75, 1];

export function openTimeline(_, swarm) {
  const memory = {};
  return () => {
    const { board, filter } = swarm;
    const children = filter.apply(board.children);
    if (!children.length)
      return [filter.draw(board.counts), empty(t(filter.isSet ? "filter.none" : "dots.none"))];
    const start = board.children[0].queuedAt;
    const end = swarm.standing.value.status === "running" ? Date.now() / 1000 : board.lastAt;
    const length = Math.max(end - start, SHORTEST_SECONDS);
    const share = (at = end) => (at - start) / length;
    const [shown, more] = paged(children, memory);
    const load = running(children, share);
    const peak = Math.max(...load);
    return [
      filter.draw(board.counts),
      h(
        "div.card.timeline",
        h(
          "div.lane",
          h("span", t("timeline.running"), h("small", t("timeline.peak", { peak }))),
          h(
            "div.load",
            load.map((n) => h("i", { style: `height: ${(100 * n) / (peak || 1)}%` })),
          ),
        ),
        h(
          "div.lane",
          h("span"),
          h(
            "div.ticks",
            TICKS.map((tick) => h("small", duration(tick * length))),
          ),
        ),
        h(
          "div.spans",
          [...board.phases.values()].filter((row) => row.title).map((row) => phase(row, share)),
        ),
        h(
          "div",
          shown.map((child) => lane(swarm, child, share)),
        ),
        more,
      ),
    ];
  };
}

/** How many ran at the middle of each column. */
function running(children, share) {
  const changes = Array(COLUMNS + 1).fill(0);
  const column = (at) => Math.min(COLUMNS, Math.round(share(at) * COLUMNS));
  for (const { from, to } of children.flatMap((child) => child.stretches)) {
    changes[column(from)] += 1;
    changes[column(to)] -= 1;
  }
  let level = 0;
  return changes.slice(0, COLUMNS).map((change) => (level += change));
}

const span = (share, from, to) =>
  `left: ${100 * share(from)}%; width: ${100 * (share(to) - share(from))}%`;

function phase({ title, children }, share) {
  const to = children.reduce(
    (last, child) => (last && child.endedAt ? Math.max(last, child.endedAt) : undefined),
    1,
  );
  const bar = children.length > 0 && h("i.work", { style: span(share, children[0].queuedAt, to) });
  return h("div.lane", h("b.name", h("span", title)), h("div.track", bar));
}

function lane(swarm, child, share) {
  const { queuedAt, endedAt, stretches, status } = child;
  return h(
    "a.lane",
    { href: `${swarm.here}?child=${child.number}` },
    h("span.name", mark(status), h("span", nameOf(child))),
    h(
      "div.track",
      h("i.wait", { style: span(share, queuedAt, endedAt) }),
      stretches.map(({ from, to }) =>
        h("i.work", { "data-status": status, style: span(share, from, to) }),
      ),
    ),
  );
}
