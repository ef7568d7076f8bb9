// The dots of one phase. An element for each of thousands would cost the browser more than the
// swarm costs its owner, so like dots are drawn as one until the pointer or the focus comes.
import { drawNow, h } from "../dom.js";
import { nameOf } from "../parts.js";
import { t } from "../words.js";

/** The browser lays out and paints only the sheets that are in sight. */
const SHEET = 1000;
/** It divides each count of columns that the styles give to small dots. */
const STRIP = 25;
const ROUND = ["done", "queued"];
/** Most strips of a large swarm. `patch` passes over a sketch that it has drawn before. */
const ALL_DONE = h("div.strip", runs(Array(STRIP).fill({ status: "done" })));

/** `row.reached` holds where each strip begins whose dots are links. */
export function sheets(here, row, children, areSmall) {
  const reached = (row.reached ??= new Set([0]));

  function reach(index) {
    const start = index - (index % STRIP);
    if (reached.has(start)) return;
    reached.add(start);
    drawNow(); // in time for the click
  }

  /** Tab reaches each phase, and the arrow keys each dot in it. */
  function onkeydown(event) {
    const move = moves(event.target.closest(".sheet"))[event.key];
    if (!move || event.altKey) return;
    event.preventDefault();
    const index = Math.min(Math.max(indexOf(event.target) + move, 0), children.length - 1);
    reach(index);
    event.currentTarget.querySelector(`a[data-index="${index}"]`).focus();
  }

  const strip = (start) => {
    const some = children.slice(start, start + STRIP);
    const isFolded = areSmall && !reached.has(start);
    if (isFolded && some.length === STRIP && some.every(isDone)) return ALL_DONE;
    return h(
      "div.strip",
      isFolded ? runs(some) : some.map((child, n) => link(here, child, start + n)),
    );
  };
  const sheet = (start) =>
    h("div.sheet", steps(start, Math.min(start + SHEET, children.length), STRIP).map(strip));
  return h(
    "div",
    { onkeydown, onpointerover: ({ target }) => reach(indexOf(target)) },
    steps(0, children.length, SHEET).map(sheet),
  );
}

const isDone = (child) => child.status === "done";

const place = (element) => [...element.parentNode.children].indexOf(element);

/** Of a link's child, or else of the first child of the strip. */
function indexOf(element) {
  const strip = element.closest(".strip");
  if (!strip) return 0;
  return Number(element.dataset.index ?? SHEET * place(strip.parentNode) + STRIP * place(strip));
}

const steps = (from, to, step) =>
  Array.from({ length: Math.ceil((to - from) / step) }, (_, n) => from + n * step);

function link(here, child, index) {
  const label = [nameOf(child), t(`status.${child.status}`), child.model];
  return h("a.dot", {
    href: `${here}?child=${child.number}`,
    "data-index": index,
    "data-status": child.status,
    "aria-label": label.filter(Boolean).join(" · "),
    tabindex: index ? -1 : 0,
  });
}

function runs(children) {
  const found = [];
  for (const { status } of children) {
    if (found.at(-1)?.status === status && ROUND.includes(status)) found.at(-1).length += 1;
    else found.push({ status, length: 1 });
  }
  return found.map(({ status, length }) =>
    length > 1
      ? h("b.run", { "data-status": status, style: `--length: ${length}` })
      : h("b.dot", { "data-status": status }),
  );
}

function moves(sheet) {
  const width = getComputedStyle(sheet).gridTemplateColumns.split(" ").length;
  return {
    ArrowRight: 1,
    ArrowLeft: -1,
    ArrowDown: width,
    ArrowUp: -width,
    Home: -Infinity,
    End: Infinity,
  };
}
