// What the script and Volery have said, the newest first.
import { h } from "../dom.js";
import { badge, empty, nameOf, paged } from "../parts.js";
import { clock, t } from "../words.js";

export function openLog(_, { board }) {
  const memory = {};
  return () => {
    const [shown, more] = paged(board.lines.toReversed(), memory);
    return shown.length ? [h("ol.card.log", shown.map(line)), more] : empty(t("log.none"));
  };
}

function line(event) {
  const { type, at, level, status } = event;
  const tag = type === "changed" ? badge(status) : h("small", level ?? t(`log.${type}`));
  return h(
    "li",
    { "data-type": type },
    h("time", clock(at)),
    h("span", tag),
    h("pre.prose", words(event)),
  );
}

function words({ type, text, title, reason, child, source, target, account, verdict }) {
  if (type === "handedoff")
    return `${nameOf(child)}: ${source} → ${target} · ${t(`reason.${reason}`)}`;
  if (type === "measured") return `${account}: ${t(`verdict.${verdict}`)}`;
  return text ?? title ?? reason;
}
