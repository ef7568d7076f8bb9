// Which children the dots and the timeline show.
import { STATUSES } from "../board.js";
import { h, redraw } from "../dom.js";
import { button, nameOf } from "../parts.js";
import { count, t } from "../words.js";

export class Filter {
  status = null;
  text = "";

  get isSet() {
    return Boolean(this.status || this.text.trim());
  }

  apply(children) {
    if (!this.isSet) return children;
    const text = this.text.trim().toLowerCase();
    return children.filter(
      (child) =>
        (!this.status || child.status === this.status) &&
        nameOf(child).toLowerCase().includes(text),
    );
  }

  #set(change) {
    Object.assign(this, change);
    redraw();
  }

  /** The buttons are the legend too. */
  draw(counts) {
    const chip = (status) =>
      (counts[status] > 0 || status === this.status) &&
      button(
        [
          h("i.dot", { "data-status": status }),
          t(`status.${status}`),
          h("b", count(counts[status])),
        ],
        () => this.#set({ status: status === this.status ? null : status }),
        { kind: "chip", "aria-pressed": status === this.status },
      );
    const oninput = (event) => this.#set({ text: event.target.value });
    return h(
      "div.filter",
      STATUSES.map(chip),
      h("input", {
        type: "search",
        value: this.text,
        placeholder: t("filter.label"),
        "aria-label": t("filter.label"),
        oninput,
      }),
    );
  }
}
