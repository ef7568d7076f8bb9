"""The Control UI in Chromium: its speed and toll on a large swarm, and its list of a large store.

scripts/bench control_ui [--children 10000] [--rounds 3]
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median, quantiles

from playwright.sync_api import sync_playwright

from benchmarks.copies import multiply
from benchmarks.trial import HERE, instant_model, settings, started
from volery.gateway.archive import Archive
from volery.host.paths import Home
from volery.records.events import Logged

VOLERY = Path(sys.executable).with_name("volery")
# The script logs ten times a second, while its children keep the page busy.
CLOCKED = """
(async () => {
  for (let n = 0; ; n++) await new Promise((go) => (log(`line ${n}`), setTimeout(go, 100)));
})();
"""
# This and the next resolve after the frame that shows the change.
PAINTED = """([selector, text]) => new Promise(function look(resolve) {
  const isWhole = document.querySelector(selector)?.textContent === text;
  const next = () => (isWhole ? resolve(performance.now()) : look(resolve));
  requestAnimationFrame(() => setTimeout(next));
})"""
TYPED = """async (text) => {
  const [box, began] = [document.querySelector("[type=search]"), performance.now()];
  box.value = text;
  box.dispatchEvent(new Event("input"));
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  return performance.now() - began;
}"""
SEEN = """
window.seen = {};
new MutationObserver(() => {
  const line = document.querySelector(".narration")?.textContent;
  if (line) setTimeout(() => (seen[line] ??= Date.now()));
}).observe(document, { subtree: true, childList: true, characterData: true });
"""


class Bench:
    def __init__(self, stack, children):
        self.children, self.runs = children, 0
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench")))
        model_url, _ = stack.enter_context(instant_model())
        (self.folder / "volery.json").write_text(json.dumps(settings(model_url)))
        (self.folder / "clocked.js").write_text(CLOCKED + (HERE / "fanout.js").read_text())
        (log := self.folder / "server").mkdir()
        server = stack.enter_context(started([VOLERY, "serve", "--port", "0"], log, self.folder))
        while not (found := re.search(r"http://\S+/", (log / "stderr").read_text())):
            assert server.poll() is None, (log / "stderr").read_text()
            time.sleep(0.05)
        self.url = found[0]
        chromium = stack.enter_context(sync_playwright()).chromium
        browser = chromium.launch(executable_path=shutil.which("chromium"))
        self.browser, self.devtools = browser.new_context(), browser.new_browser_cdp_session()
        token = (self.folder / "volery/server/token").read_text().strip()
        with self.browser.new_page() as page:
            page.goto(f"{self.url}#token={token}")

    def address(self, number):
        return f"{self.url}#/swarms/run-{number}"

    def painted(self, page):
        """Milliseconds from opening the page to the frame in which every child is done."""
        return page.evaluate(PAINTED, [".phase .tally", f"{self.children:,}"])

    def browser_cpu(self):
        """The seconds that its live processes have used."""
        processes = self.devtools.send("SystemInfo.getProcessInfo")["processInfo"]
        return sum(process["cpuTime"] for process in processes)

    def run(self, script=HERE / "fanout.js", page=None, children=None):
        """Seconds for a whole `volery run`, which `page` watches from its start."""
        self.runs += 1
        if page:
            page.goto(self.address(self.runs))
        children = children or self.children
        command = [
            *(VOLERY, "run", script, "--id", f"run-{self.runs}", "--config", "volery.json"),
            *("--args", json.dumps({"n": children}), "--max-total", str(children)),
            *("--max-concurrent", "64"),
        ]
        env = {"PATH": os.defpath, "VOLERY_HOME": str(self.folder / "volery")}
        began = time.perf_counter()
        subprocess.run(command, cwd=self.folder, env=env, check=True, capture_output=True)
        return time.perf_counter() - began

    def delays(self, page):
        """Milliseconds from each line of the last run to the frame with it, or with a later one."""
        with Archive(Home(self.folder / "volery")).open(f"run-{self.runs}") as reader:
            lines = [event for _, event in reader.events() if isinstance(event, Logged)]
        page.evaluate(PAINTED, [".narration", lines[-1].text])
        seen, delays, shown = page.evaluate("seen"), [], None
        for line in reversed(lines):
            shown = seen.get(line.text, shown)
            if 1000 * line.at > min(seen.values()):  # once the page has found the swarm
                delays.append(shown - 1000 * line.at)
        return delays


def measure(bench, rounds):
    bench.run(children=1)  # compiles the engine
    alone, watched, cpu, paints, keys = [], [], [], [], []
    for _ in range(rounds):
        alone.append(bench.run())
        with bench.browser.new_page() as page:
            before = bench.browser_cpu()
            watched.append(bench.run(page=page))
            bench.painted(page)
            cpu.append(bench.browser_cpu() - before)
        with bench.browser.new_page() as page:
            page.goto(bench.address(bench.runs))
            paints.append(bench.painted(page))
            keys += [page.evaluate(TYPED, text) for text in ("1", "12", "123", "12", "1", "")]
    with bench.browser.new_page() as page:
        page.add_init_script(SEEN)
        bench.run("clocked.js", page)
        delays = bench.delays(page)
    toll, late = median(watched) / median(alone) - 1, quantiles(delays, n=20)[-1]
    print(f"{bench.children:,} children, 64 at once, on an instant model; medians of {rounds}")
    print(f"open the page, to every dot painted  {median(paints):5.0f} ms")
    print(f"a key in the filter, to its frame    {median(keys):5.0f} ms, at worst {max(keys):.0f}")
    print(f"an event, to the frame that shows it {median(delays):5.0f} ms, 95% in {late:.0f}")
    print(f"the swarm alone                      {median(alone):5.2f} s")
    print(f"the swarm with its page open         {median(watched):5.2f} s, {toll:+.0%}")
    print(f"the browser's CPU time meanwhile     {median(cpu):5.2f} s")


def measure_list(bench, rounds):
    swarms, paints = bench.folder / "volery/swarms", []
    shutil.rmtree(swarms, ignore_errors=True)
    bench.run(children=1_000)
    multiply(swarms / f"run-{bench.runs}", 1_000)
    for _ in range(rounds):
        with bench.browser.new_page() as page:
            page.goto(bench.url)
            paints.append(page.evaluate(PAINTED, [".swarms .tally", "1,000"]))
    print("1,000 swarms of 1,000 children stored")
    print(f"open the page, to its list painted   {median(paints):5.0f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--children", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with ExitStack() as stack:
        bench = Bench(stack, options.children)
        measure(bench, options.rounds)
        measure_list(bench, options.rounds)
