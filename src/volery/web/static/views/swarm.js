// One swarm: its feeds, and the layout of the views that draw them.
import { action, follow, watch } from "../api.js";
import { Board } from "../board.js";
import { h, redraw } from "../dom.js";
import { problem, tabs } from "../parts.js";
import { t } from "../words.js";
import { openChild } from "./child.js";
import { openDots } from "./dots.js";
import { Filter } from "./filter.js";
import { heading } from "./heading.js";
import { openLog } from "./log.js";
import { openPlan } from "./plan.js";
import { openScripts } from "./scripts.js";
import { openTimeline } from "./timeline.js";
import { tree } from "./tree.js";

const TABS = {
  plan: openPlan,
  progress: openDots,
  timeline: openTimeline,
  script: openScripts,
  log: openLog,
};
/** A batch of events comes in pieces, which should cost one frame. A long log may cost more. */
const GATHER_MS = 10;
const FRAME_MS = 120;

export function openSwarm(signal, id) {
  const path = `/swarms/${id}`;
  const standing = watch(`${path}/standing`, signal, ({ status }) => status === "running" && 5000);
  const swarm = {
    id,
    path,
    standing,
    board: new Board(),
    filter: new Filter(),
    steering: action(),
    stopping: action(),
  };
  const [pane, drawer] = [slot(signal), slot(signal)];
  const redrawSoon = throttled(redraw);
  const isRunning = () => (standing.value?.status ?? "running") === "running";
  let createdAt, ticking;

  function take(events) {
    for (const event of events) swarm.board.apply(event);
    if (events.some(({ type }) => type === "changed" || type === "unowned")) standing.refresh();
    tick();
  }
  /** The clock of a running swarm goes on when no event comes. */
  function tick() {
    redrawSoon();
    clearTimeout(ticking);
    ticking = setTimeout(() => !signal.aborted && isRunning() && tick(), 1000);
  }
  follow(`${path}/events`, signal, take, () => standing.refresh());

  return (route) => {
    if (!standing.value || standing.error) return h("main.page", problem(standing.error));
    // The id of a swarm that failed at once, or was pruned, can pass to a new one.
    if ((createdAt ??= standing.value.createdAt) !== standing.value.createdAt) location.reload();
    const unfit = standing.value.kind === "plan" ? "script" : "plan";
    const names = Object.keys(TABS).filter((name) => name !== unfit);
    const tab = names.includes(route.tab) ? route.tab : names[0];
    Object.assign(swarm, { here: `#${path}/${tab}`, selected: route.child });
    document.title = `${standing.value.name} · ${t("nav.brand")}`;
    return h(
      "div.swarm",
      h(
        "main",
        heading(swarm),
        tabs(
          t("tab.label"),
          names.map((name) => [name, t(`tab.${name}`), `#${path}/${name}`]),
          tab,
        ),
        h(
          "div.pane",
          { key: tab },
          pane(tab, (life) => TABS[tab](life, swarm)),
        ),
      ),
      tree(swarm),
      drawer(route.child, (life) => openChild(life, swarm, route.child)),
    );
  };
}

/** Keeps one inner view open for as long as its key stays the same, and draws it. */
function slot(signal) {
  let held = {};
  return (key, open) => {
    if (key !== held.key) {
      held.life?.abort();
      const life = new AbortController();
      held = { key, life, draw: key && open(AbortSignal.any([signal, life.signal])) };
    }
    return held.draw && held.draw();
  };
}

/** Calls that follow each other closely act together. */
function throttled(act) {
  let timer = null;
  let last = 0;
  return () => {
    timer ??= setTimeout(
      () => {
        [timer, last] = [null, performance.now()];
        act();
      },
      Math.max(GATHER_MS, last + FRAME_MS - performance.now()),
    );
  };
}
