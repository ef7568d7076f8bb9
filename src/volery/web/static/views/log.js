// What the script and Volery have said, the newest first.
import { h } from "../dom.js";
import { badge, empty, paged } from "../parts.js";
import { clock, t } from "../words.js";

export function openLog(_, { board }) {
  const memory = {};
  return () => {
    const [shown, more] = paged(board.lines.toReversed(), memory);
    return shown.length ? [h("ol.card.log", shown.map(line)), more] : empty(t("log.none"));
  };
}

function line({ type, at, text, title, level, status, reason }) {
  const tag = type === "changed" ? badge(status) : h("small", level ?? t(`log.${type}`));
  return h("li", { "data-type": type }, h("time", clock(at)), h("span", tag), h("pre.prose", text ?? title ?? reason));
}
