// Who spawned whom.
import { h, redraw } from "../dom.js";
import { button, mark, nameOf, paged } from "../parts.js";
import { count, t } from "../words.js";

export function tree(swarm) {
  return h("nav.tree", { "aria-label": t("tree.title") }, h("h2", t("tree.title")), branch(swarm, swarm.board.roots, swarm.board));
}

function branch(swarm, children, memory) {
  const [shown, more] = paged(children, memory);
  return h("ul", shown.map((child) => node(swarm, child)), more && h("li", more));
}

function node(swarm, child) {
  const isOpen = child.isOpen ?? child.kind === "parent";
  const toggle = () => {
    child.isOpen = !isOpen;
    redraw();
  };
  const props = { href: `${swarm.here}?child=${child.number}`, "aria-current": child.number === swarm.selected };
  const below = child.below.length;
  return h(
    "li",
    h(
      "div",
      h("a.name", props, mark(child.status), h("span", nameOf(child))),
      below > 0 && button(count(below), toggle, { kind: "fold", "aria-expanded": isOpen, "aria-label": t("tree.below", { below }) }),
    ),
    below > 0 && isOpen && branch(swarm, child.below, child),
  );
}
