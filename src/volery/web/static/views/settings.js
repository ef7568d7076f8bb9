// Settings: Labs, the guide to each experiment, and how this browser shows the page.
import { action, call, watch } from "../api.js";
import { h } from "../dom.js";
import { button, problem, tabs } from "../parts.js";
import { LANGUAGES, language, t } from "../words.js";

/** Each is a key under `tools`, and takes effect with no restart. */
const LABS = ["codeMode", "swarm"];
const THEMES = ["system", "light", "dark"];

export function openSettings(signal, page) {
  const current = page === "appearance" ? page : "labs";
  const draw = current === "labs" ? openLabs(signal) : appearance;
  const pages = ["labs", "appearance"].map((name) => [
    name,
    t(`settings.${name}`),
    `#/settings/${name}`,
  ]);
  return (route) => {
    document.title = `${t("nav.settings")} · ${t("nav.brand")}`;
    return h(
      "main.page",
      h("h1", t("nav.settings")),
      tabs(t("nav.settings"), pages, current),
      draw(route),
    );
  };
}

function openLabs(signal) {
  const session = watch("/session", signal, () => 2000);
  const saving = action();

  async function save(name, enabled) {
    await call("PATCH", "/config", { tools: { [name]: { enabled } } });
    session.value = await call("GET", "/session");
    if (session.value.labs[name] !== enabled)
      throw new Error(t("labs.overridden", { key: `tools.${name}` }));
  }

  function row(name, isExplained) {
    const isOn = session.value.labs[name];
    const toggle = {
      kind: "switch",
      role: "switch",
      "aria-checked": isOn,
      "aria-disabled": saving.isBusy, // `disabled` would drop the focus
      "aria-label": t(`labs.${name}.name`),
    };
    return h(
      "li",
      h(
        "div",
        h("h2", t(`labs.${name}.name`), h("span.tag", t("labs.experimental"))),
        h(
          "p.muted",
          t(`labs.${name}.line`),
          " ",
          h(
            "a",
            { href: `#/settings/labs/${isExplained ? "" : name}`, "aria-expanded": isExplained },
            t("labs.docs"),
          ),
        ),
        isExplained && h("p.guide", t(`labs.${name}.guide`)),
      ),
      button(t(isOn ? "labs.on" : "labs.off"), () => saving.run(() => save(name, !isOn)), toggle),
    );
  }

  return ({ tab }) => [
    h("p.muted", t("labs.intro")),
    problem(saving.error ?? session.error),
    session.value &&
      h(
        "ul.card.rows",
        LABS.map((name) => row(name, name === tab)),
      ),
    session.value && h("small", t("labs.file", { file: session.value.config })),
  ];
}

function appearance() {
  const row = (name, options, chosen, choose) => {
    const onchange = (event) => choose((localStorage[name] = event.target.value));
    const choices = options.map(([value, words]) =>
      h("option", { value, selected: value === chosen }, words),
    );
    return h(
      "li",
      h("label", { for: name }, t(`appearance.${name}`)),
      h("select", { id: name, onchange }, choices),
    );
  };
  const { dataset } = document.documentElement;
  return h(
    "ul.card.rows",
    row(
      "theme",
      THEMES.map((theme) => [theme, t(`theme.${theme}`)]),
      dataset.theme,
      (theme) => (dataset.theme = theme),
    ),
    row("language", Object.entries(LANGUAGES), language, () => location.reload()),
  );
}
