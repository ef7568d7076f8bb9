// Each script of the swarm, and what it returned.
import { watch } from "../api.js";
import { h } from "../dom.js";
import { block, empty, problem } from "../parts.js";
import { t } from "../words.js";

export function openScripts(signal, swarm) {
  const scripts = watch(
    `${swarm.path}/scripts`,
    signal,
    () => swarm.standing.value.status === "running" && 1000,
  );
  let status = swarm.standing.value.status;
  return () => {
    if (status !== swarm.standing.value.status) scripts.refresh();
    status = swarm.standing.value.status;
    return [
      problem(scripts.error),
      ...(scripts.value?.length === 0
        ? [empty(t("script.none"))]
        : (scripts.value ?? []).map(script)),
    ];
  };
}

function script({ name, source, ended, value, error }) {
  return h(
    "section.script",
    h(
      "div",
      h("h2", name),
      h(
        "ol.source",
        source
          .trimEnd()
          .split(/\r?\n/)
          .map((line) => h("li", line)),
      ),
    ),
    h(
      "div",
      h("h2", t("script.value")),
      problem(error) || (ended ? block(value, "code") : empty(t("script.running"))),
    ),
  );
}
