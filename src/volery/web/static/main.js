// The frame of the page, and which view fills it.
import { link } from "./api.js";
import { h, onRedraw, patch, redraw } from "./dom.js";
import { tabs } from "./parts.js";
import { openList } from "./views/list.js";
import { signInForm } from "./views/sign-in.js";
import { language, t } from "./words.js";

/** Each takes a signal for its end and the swarm's id, and returns the function that draws it. */
const VIEWS = {
  list: openList,
  swarms: later(async () => (await import("./views/swarm.js")).openSwarm),
  accounts: later(async () => (await import("./views/accounts.js")).openAccounts),
  settings: later(async () => (await import("./views/settings.js")).openSettings),
};

let route, view;

/** A view whose files do not hold up the list. */
function later(load) {
  return (signal, id) => {
    let draw = () => null;
    load().then((open) => {
      draw = open(signal, id);
      redraw();
    }, reloadOnceServed);
    return (route) => draw(route);
  };
}

/** A page never asks again for a module that it once failed to get. */
function reloadOnceServed() {
  setTimeout(() => fetch("/").then(() => location.reload(), reloadOnceServed), 500);
}

/** The address is #/SECTION/ID/TAB?child=N. */
function navigate() {
  const [path, query] = location.hash.slice(2).split("?");
  const [section, id, tab] = path.split("/");
  const isKnown = Object.hasOwn(VIEWS, section) && (id || section !== "swarms");
  route = {
    section: isKnown ? section : "list",
    id,
    tab,
    child: new URLSearchParams(query).get("child"),
  };
  const key = `${route.section}/${id}`;
  if (view?.key !== key) {
    view?.life.abort();
    const life = new AbortController();
    view = { key, life, draw: VIEWS[route.section](life.signal, id) };
  }
  redraw();
}

function frame() {
  const sections = [
    ["list", t("nav.swarms"), "#/"],
    ["accounts", t("nav.accounts"), "#/accounts"],
    ["settings", t("nav.settings"), "#/settings/labs"],
  ];
  return [
    h(
      "header.top",
      h(
        "a.brand",
        { href: "#/" },
        h("img", { src: "/static/logo.svg", alt: "" }),
        h("span", t("nav.brand")),
      ),
      tabs(t("nav.label"), sections, route.section === "swarms" ? "list" : route.section),
      h("span.link", { role: "status" }, link.isDown && t("link.down")),
    ),
    link.isLocked ? signInForm() : h("div.view", { key: view.key }, view.draw(route)),
  ];
}

document.documentElement.lang = language;
document.documentElement.dataset.theme = localStorage.theme ?? "system";
onRedraw(() => patch(document.getElementById("app"), frame()));
addEventListener("hashchange", navigate);
navigate();
