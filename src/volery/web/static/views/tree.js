// Who spawned whom. Siblings that have a phase fold under its name.
import { h, redraw } from "../dom.js";
import { button, mark, nameOf, paged } from "../parts.js";
import { count, t } from "../words.js";

/** A longer phase starts folded. */
const MOST_SHOWN_UNASKED = 20;

export function tree(swarm) {
  return h(
    "nav.tree",
    { "aria-label": t("tree.title") },
    h("h2", t("tree.title")),
    branch(swarm, swarm.board.root),
  );
}

function branch(swarm, parent) {
  const [shown, more] = paged(parent.below, parent);
  return h(
    "ul",
    shown.map((node) => item(swarm, node)),
    more && h("li", more),
  );
}

function item(swarm, node) {
  const below = node.below.length;
  const isOpen = node.isOpen ?? below <= MOST_SHOWN_UNASKED;
  const toggle = () => {
    node.isOpen = !isOpen;
    redraw();
  };
  const fold = (words, props) => button(words, toggle, { "aria-expanded": isOpen, ...props });
  const link = {
    href: `${swarm.here}?child=${node.number}`,
    "aria-current": node.number === swarm.selected,
  };
  const row = node.runId
    ? [
        h("a.name", link, mark(node.status), h("span", nameOf(node))),
        below > 0 && fold(count(below), { kind: "fold", "aria-label": t("tree.below", { below }) }),
      ]
    : fold([h("span", node.title), count(below)], { kind: "fold.name" });
  return h("li", h("div", row), below > 0 && isOpen && branch(swarm, node));
}
