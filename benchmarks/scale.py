"""Times `volery` on each shape of work at two sizes, to show how its cost grows."""

import json
import os
import re
import shutil
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import click

from benchmarks.copies import multiply
from benchmarks.trial import HERE, instant_model, last_words, settings, started

VOLERY = Path(sys.executable).with_name("volery")
# For each: the script's arguments, the width, the numbers of children, and how many swarms at once.
SHAPES = {
    "pool": ({"workers": 256}, 64, (10_000, 100_000), 1),
    "all": ({}, 64, (2_000, 20_000), 1),
    "streams": ({"order": "chunks 200"}, 1_000, (100, 1_000), 1),
    "turns": ({"order": "turns 20"}, 64, (100, 1_000), 1),
    "results": ({"order": "bytes 100000"}, 64, (200, 2_000), 1),
    "swarms": ({}, 64, (500, 5_000), 8),
}


class Bench:
    def __init__(self, folder, url, counts):
        self.folder, self.counts = folder, counts
        self.swarms = folder / "volery/swarms"
        (folder / "volery.json").write_text(json.dumps(settings(url)))
        (folder / "note.txt").write_text("A line of a note.\n" * 50)

    def start(self, *arguments):
        return started([VOLERY, *map(str, arguments)], self.folder, self.folder)

    def run(self, swarm_id, children, width=64, **args):
        return self.start(
            *("run", HERE / "shapes.js", "--args", json.dumps({"n": children, **args})),
            *("--id", swarm_id, "--config", "volery.json"),
            *("--max-concurrent", width, "--max-total", children),
        )

    def time(self, *starts):
        """Seconds until all have ended, their CPU seconds, and the highest peak in MB."""
        began, usages = time.perf_counter(), []
        with ExitStack() as stack:
            for process in [stack.enter_context(start) for start in starts]:
                _, status, usage = os.wait4(process.pid, 0)
                process.returncode = os.waitstatus_to_exitcode(status)
                if process.returncode:
                    sys.exit(last_words(self.folder))
                usages.append(usage)
        peak = max(usage.ru_maxrss for usage in usages) / (1e6 if sys.platform == "darwin" else 1e3)
        return time.perf_counter() - began, sum(u.ru_utime + u.ru_stime for u in usages), peak

    def until_requests(self, total):
        while self.counts()["requests"] < total:
            time.sleep(0.005)


def grow(bench, name):
    args, width, sizes, swarms = SHAPES[name]
    for children in sizes:
        runs = [bench.run(f"{name}-{children}-{n}", children, width, **args) for n in range(swarms)]
        seconds, cpu, peak = bench.time(*runs)
        total = children * swarms
        print(f"| {name} | {total:,} | {seconds:.2f} | {1e3 * cpu / total:.2f} | {peak:.0f} |")
        shutil.rmtree(bench.swarms)


def resume(bench):
    before = bench.counts()["requests"]
    with bench.run("killed", 100_000, workers=256):
        bench.until_requests(before + 90_000)
    time.sleep(0.2)  # for the model to count what was on its way
    before, began = bench.counts()["requests"], time.perf_counter()
    with bench.start("resume", "killed"):
        bench.until_requests(before + 1)
        seconds = time.perf_counter() - began
    print(f"\nFrom `resume` to its first request, after 90,000 children: {seconds:.2f} s")
    shutil.rmtree(bench.swarms)


def stored(bench):
    bench.time(bench.run("s0", 1_000))
    multiply(bench.swarms / "s0", 1_000)
    print("\nWith 1,000 swarms of 1,000 children stored:")
    for command in (["ls"], ["show", "s500"], ["show", "s0.500"]):
        print(f"  volery {' '.join(command)}: {bench.time(bench.start(*command))[0]:.2f} s")
    with bench.start("serve", "--port", 0):
        while not (address := re.search(r"http://\S+/", last_words(bench.folder))):
            time.sleep(0.05)
        token = (bench.folder / "volery/server/token").read_text().strip()
        for path in ("api/swarms", "api/swarms/s500"):
            began = time.perf_counter()
            request = Request(address[0] + path, headers={"Authorization": f"Bearer {token}"})
            with build_opener(ProxyHandler({})).open(request) as reply:
                json.load(reply)
            print(f"  GET /{path}: {time.perf_counter() - began:.2f} s")


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice([*SHAPES, "resume", "stored"]))
def main(names):
    with tempfile.TemporaryDirectory() as folder, instant_model() as (url, counts):
        bench = Bench(Path(folder), url, counts)
        bench.time(bench.run("warm", 1))
        print("| shape | children | seconds | CPU ms a child | peak MB |\n|---|--:|--:|--:|--:|")
        for name in names or [*SHAPES, "resume", "stored"]:
            grow(bench, name) if name in SHAPES else {"resume": resume, "stored": stored}[name](
                bench
            )


if __name__ == "__main__":
    main()
