// What is left of each account, and when it resets.
import { watch } from "../api.js";
import { h } from "../dom.js";
import { badge, empty, problem } from "../parts.js";
import { duration, moment, t } from "../words.js";

/** The status whose shape and colour each verdict borrows. */
const LOOKS = { ok: "done", low: "timeout", critical: "failed", unknown: "queued" };

export function openAccounts(signal) {
  const accounts = watch("/accounts", signal, () => 2000);
  return () => {
    document.title = `${t("nav.accounts")} · ${t("nav.brand")}`;
    return h(
      "main.page",
      h("h1", t("nav.accounts")),
      problem(accounts.error),
      accounts.value &&
        (accounts.value.length
          ? h("ul.card.rows.accounts", accounts.value.map(row))
          : empty(t("accounts.none"))),
    );
  };
}

function row({
  name,
  vendor,
  verdict,
  headroomPct,
  bindingWindow,
  resetsAt,
  source,
  leases,
  warning,
}) {
  const free =
    headroomPct === null
      ? t("accounts.unread")
      : t("accounts.free", { percent: Math.round(headroomPct) });
  const notes = [
    bindingWindow && t("accounts.window", { window: bindingWindow }),
    resetsAt &&
      t("accounts.resets", {
        when: moment(resetsAt),
        left: duration(resetsAt - Date.now() / 1000),
      }),
    source && t(`source.${source}`),
    warning && t("accounts.warning"),
  ];
  return h(
    "li",
    h(
      "div",
      h("h2", name),
      h(
        "small",
        [vendor, leases > 0 && t("accounts.leases", { leases })].filter(Boolean).join(" · "),
      ),
    ),
    h(
      "div.capacity",
      h("b", free),
      h(
        "div.meter",
        headroomPct > 0 &&
          h("i", { "data-status": LOOKS[verdict], style: `width: ${headroomPct}%` }),
      ),
      h("small", notes.filter(Boolean).join(" · ")),
    ),
    badge(LOOKS[verdict], t(`verdict.${verdict}`)),
  );
}
