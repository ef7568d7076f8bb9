"""How throughput grows with workers, and what a remote child costs. Linux only.

    scripts/install-temporal && scripts/bench workers

The gateway, the workers, Temporal's development server and a scripted model share this machine.
"""

import asyncio
import os
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.support.model_server import ModelServer, Say
from tests.support.temporal import Pool, Temporal
from tests.support.volery import Volery, wait_for

SLOT_BOUND = [{"slots": 1, "children": 16, "delay": 4}, {"slots": 2, "children": 48, "delay": 2}]
QUICK_CHILDREN = 100
SCRIPT = """
const run = (_, n) => agents.run(`child ${n}`, { placement: "cloud:pool" })
return (await Promise.all(Array.from({ length: args }, run))).length
"""


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(temporal, cache, *, workers, slots, children, turns=1, delay=0):
    """From the first request to the last result: seconds, and the CPU seconds of each part."""

    async def respond(request):
        await asyncio.sleep(delay)
        is_last = len(request.tool_results) == turns - 1
        return "done" if is_last else Say(calls=[("glob", {"pattern": "*"})])

    with (
        tempfile.TemporaryDirectory() as folder,
        ModelServer(respond) as model,
        closing(Volery(Path(folder), cache, model.settings())) as volery,
        closing(Pool(temporal, volery, model)) as pool,
    ):
        crew = [pool.worker("--slots", slots) for _ in range(workers)]
        wait_for(lambda: all("slots" in worker.err for worker in crew))
        limits = ["--max-concurrent", 32, "--max-total", children]
        gateway = volery.start_run(SCRIPT, "--args", children, *limits)
        parts = {"gateway": [gateway], "workers": crew, "server": [temporal.process]}

        def spent():
            return {name: sum(map(cpu_seconds, part)) for name, part in parts.items()}

        wait_for(lambda: model.requests)
        began, before = time.monotonic(), spent()
        os.waitid(os.P_PID, gateway.pid, os.WEXITED | os.WNOWAIT)  # its figures stay readable
        seconds, after = time.monotonic() - began, spent()
        assert gateway.finish().json == children and len(model.requests) == children * turns
    return seconds, {name: after[name] - before[name] for name in parts}


def main():
    with tempfile.TemporaryDirectory() as folder, Temporal(Path(folder)) as temporal:
        cache = Path(folder) / "cache"
        cache.mkdir()
        temporal.start()

        for load in SLOT_BOUND:
            one, four = (measure(temporal, cache, workers=n, **load)[0] for n in (1, 4))
            print("{children} children of one {delay} s turn, --slots {slots}".format(**load))
            print(f"  one worker {one:.1f} s, four {four:.1f} s: {one / four:.2f}x")

        print(f"{QUICK_CHILDREN} children on an instant model: ms of CPU a child")
        for turns in (1, 3):
            load = {"slots": 32, "children": QUICK_CHILDREN, "turns": turns}
            seconds, cpu = measure(temporal, cache, workers=1, **load)
            costs = ", ".join(f"{name} {cpu[name] / QUICK_CHILDREN * 1000:.1f}" for name in cpu)
            print(f"  turns {turns}: {costs}; {QUICK_CHILDREN / seconds:.1f} children/s")


if __name__ == "__main__":
    main()
