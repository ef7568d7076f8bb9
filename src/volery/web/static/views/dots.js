// One dot for each child, by phase, and under them the children that need a look.
import { h, redraw } from "../dom.js";
import { badge, empty, nameOf, paged, table, tally } from "../parts.js";
import { t, tokens } from "../words.js";
import { sheets } from "./sheets.js";

const MOST_LARGE_DOTS = 400;

export function openDots(_, swarm) {
  const memory = {};
  let pointed = null;

  function point({ type, target }) {
    const isOnDot = ["mouseover", "focusin"].includes(type) && target.matches("a.dot");
    pointed = isOnDot ? target : null;
    redraw();
  }

  return () => {
    const { board, filter } = swarm;
    const rows = [...board.phases.values()].map((row) => [row, filter.apply(row.children)]);
    const shown = rows.filter(([, children]) => children.length || !filter.isSet);
    const total = rows.reduce((sum, [, children]) => sum + children.length, 0);
    const areSmall = total > MOST_LARGE_DOTS;
    const events = { onmouseover: point, onmouseleave: point, onfocusin: point, onfocusout: point };
    const phase = ([row, children]) =>
      h(
        "section.phase",
        h("header", h("h2", row.title || t("dots.children")), tally(row.counts)),
        sheets(swarm.here, row, children, areSmall),
      );
    return [
      filter.draw(board.counts),
      shown.length
        ? h(
            "div.phases",
            { "data-size": areSmall ? "small" : "large", ...events },
            shown.map(phase),
          )
        : empty(t(filter.isSet ? "filter.none" : "dots.none")),
      swarm.standing.value.canStop &&
        board.waiting > 0 &&
        h("small", t("dots.waiting", { waiting: board.waiting })),
      listing(swarm, memory),
      pointed?.isConnected && tip(pointed),
    ];
  };
}

function tip(dot) {
  const { left, top } = dot.getBoundingClientRect();
  const side = left > innerWidth / 2 ? `right: ${innerWidth - left - 24}px` : `left: ${left - 8}px`;
  return h("div.tip", { role: "tooltip", style: `top: ${top}px; ${side}` }, dot.ariaLabel);
}

function listing({ board, filter, here }, memory) {
  const chosen = filter.isSet
    ? filter.apply(board.children)
    : board.children.filter((child) => child.error && child.status !== "killed");
  const [shown, more] = paged(chosen, memory);
  const row = (child) =>
    h(
      "tr",
      h("td", h("a", { href: `${here}?child=${child.number}` }, nameOf(child))),
      h("td", badge(child.status)),
      h("td.number", tokens(child.usage)),
      h("td.wide", child.error),
    );
  return (
    shown.length > 0 &&
    h(
      "section.listing",
      h("h2", t(filter.isSet ? "dots.matches" : "dots.wrong")),
      table(
        [t("child.name"), t("child.status"), t("swarm.tokens"), t("child.cause")],
        shown.map(row),
      ),
      more,
    )
  );
}
