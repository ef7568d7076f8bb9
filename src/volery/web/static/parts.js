// Pieces that several views share.
import { STATUSES } from "./board.js";
import { h, redraw } from "./dom.js";
import { count, t } from "./words.js";

const PAGE = 100;
const LONGEST_TEXT = 20_000;

/** Each status has a shape of its own, as well as a colour. */
export const mark = (status) =>
  h("i.dot", { "data-status": status, role: "img", "aria-label": t(`status.${status}`) });

export const badge = (status, words = t(`status.${status}`)) =>
  h("span.badge", { "data-status": status }, h("i.dot", { "data-status": status }), words);

export const nameOf = (child) => child.label ?? `#${child.number}`;

export const problem = (message) => message && h("p.callout.bad", { role: "alert" }, message);

export const empty = (words) => h("p.empty", words);

export const button = (words, onclick, { kind = "plain", ...props } = {}) =>
  h(`button.${kind}`, { type: "button", onclick, ...props }, words);

export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.filter(Boolean).map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );

export const tally = (counts) =>
  h(
    "span.tally",
    STATUSES.filter((s) => counts[s]).map((s) =>
      h("span", { title: t(`status.${s}`) }, mark(s), count(counts[s])),
    ),
  );

export const meter = (counts) =>
  h(
    "div.meter",
    STATUSES.map((s) =>
      h("i", { "data-status": s, hidden: !counts[s], style: `flex: ${counts[s]}` }),
    ),
  );

export const table = (headings, rows) =>
  h(
    "table",
    h(
      "thead",
      h(
        "tr",
        headings.map((words) => h("th", words)),
      ),
    ),
    h("tbody", rows),
  );

export const tabs = (label, links, current) =>
  h(
    "nav.tabs",
    { "aria-label": label },
    links.map(([id, words, href]) =>
      h("a", { href, "aria-current": id === current && "page" }, words),
    ),
  );

/** A string as it is, and anything else as JSON. A huge one shows its start, and can be saved. */
export function block(value, kind = typeof value === "string" ? "prose" : "code") {
  const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
  const save = () =>
    Object.assign(document.createElement("a"), {
      href: URL.createObjectURL(new Blob([text])),
      download: "volery.txt",
    }).click();
  return h(
    "div.block",
    h(`pre.${kind}`, text.slice(0, LONGEST_TEXT)),
    text.length > LONGEST_TEXT && button(t("common.saveAll", { length: text.length }), save),
  );
}

/** The first of `items` and a button for more. `memory` remembers how many, between draws. */
export function paged(items, memory) {
  const shown = memory.shown ?? PAGE;
  const more = () => {
    memory.shown = shown * 2;
    redraw();
  };
  return [
    items.slice(0, shown),
    items.length > shown &&
      button(t("common.more", { left: items.length - shown }), more, { kind: "more" }),
  ];
}

/** A box for words to an agent. `send` gets them, and they stay in the box if it fails. */
export function composer({ label, placeholder, submit, note, sending, send }) {
  const onsubmit = (event) => {
    event.preventDefault();
    const form = event.target;
    sending.run(() => send(form.words.value).then(() => form.reset()));
  };
  const onkeydown = (event) =>
    event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target.form.requestSubmit();
  return h(
    "form.composer",
    { onsubmit },
    h("textarea", {
      name: "words",
      rows: 2,
      required: true,
      placeholder,
      "aria-label": label,
      onkeydown,
    }),
    h("footer", h("small", note), h("button.primary", { disabled: sending.isBusy }, submit)),
    problem(sending.error),
  );
}
