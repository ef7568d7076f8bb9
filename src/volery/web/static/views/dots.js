// One dot for each child, by phase, and under them the children that need a look.
import { h, redraw } from "../dom.js";
import { badge, empty, nameOf, paged, table, tally } from "../parts.js";
import { t, tokens } from "../words.js";

/** The browser lays out and paints only the sheets that are in sight. */
const SHEET = 1000;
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
    const size =
      rows.reduce((sum, [, children]) => sum + children.length, 0) > MOST_LARGE_DOTS
        ? "small"
        : "large";
    const events = {
      onmouseover: point,
      onmouseleave: point,
      onfocusin: point,
      onfocusout: point,
      onkeydown: step,
    };
    return [
      filter.draw(board.counts),
      shown.length
        ? h(
            "div.phases",
            { "data-size": size, ...events },
            shown.map(([row, children]) => phase(swarm, row, children)),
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

function phase(swarm, row, children) {
  const dots = children.map((child, index) =>
    index ? (child.dot ??= dot(swarm, child, -1)) : dot(swarm, child, 0),
  );
  const sheets = [];
  for (let start = 0; start < dots.length; start += SHEET)
    sheets.push(h("div.sheet", dots.slice(start, start + SHEET)));
  return h(
    "section.phase",
    h("header", h("h2", row.title || t("dots.children")), tally(row.counts)),
    sheets,
  );
}

function dot(swarm, child, tabindex) {
  const label = [nameOf(child), t(`status.${child.status}`), child.model]
    .filter(Boolean)
    .join(" · ");
  return h("a.dot", {
    href: `${swarm.here}?child=${child.number}`,
    "data-status": child.status,
    "aria-label": label,
    tabindex,
  });
}

function tip(dot) {
  const { left, top } = dot.getBoundingClientRect();
  const side = left > innerWidth / 2 ? `right: ${innerWidth - left - 24}px` : `left: ${left - 8}px`;
  return h("div.tip", { role: "tooltip", style: `top: ${top}px; ${side}` }, dot.ariaLabel);
}

/** Tab reaches each phase, and the arrow keys each dot in it. */
function step(event) {
  const dots = [...event.target.closest(".phase").querySelectorAll("a.dot")];
  const width = getComputedStyle(event.target.parentNode).gridTemplateColumns.split(" ").length;
  const moves = {
    ArrowRight: 1,
    ArrowLeft: -1,
    ArrowDown: width,
    ArrowUp: -width,
    Home: -Infinity,
    End: Infinity,
  };
  if (!(event.key in moves) || event.altKey) return;
  event.preventDefault();
  dots[
    Math.min(Math.max(dots.indexOf(event.target) + moves[event.key], 0), dots.length - 1)
  ].focus();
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
