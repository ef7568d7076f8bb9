"""A plan's own overhead at several sizes, and how soon a dead lead is taken over.

    scripts/bench plans [SIZE ...]

With sizes, the takeover is left out. The model answers at once, and each task has a gate of its
own that costs next to nothing.
"""

import resource
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.model_server import Fail, ModelServer
from tests.support.plans import ALLOW, Cast, landed, lay_out, lead
from tests.support.volery import Volery

TASKS_WITH_DEATHS = 20


@contextmanager
def running(tasks, cast):
    with tempfile.TemporaryDirectory() as folder, ModelServer(cast) as model:
        (cache := Path(folder, "cache")).mkdir()
        volery = Volery(Path(folder), cache, model.settings())
        lay_out(volery, "".join(f"## T{n}: One\ngate: cat T{n}.txt\n" for n in range(tasks)))
        process = volery.start("plan", "run", "PLAN.md", "--id", "p", *ALLOW)
        assert process.wait() == 0, process.err
        assert len(landed(volery.workspace)) == tasks
        yield model


def processor_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def overhead(tasks):
    began, used = time.monotonic(), processor_seconds()
    with running(tasks, Cast()) as model:
        wall, cpu = time.monotonic() - began, processor_seconds() - used
    print(
        f"{tasks:4} tasks: {wall:6.1f} s, {wall / tasks:.2f} s a task, "
        f"{cpu / tasks:.2f} s of CPU a task, {len(model.requests) / tasks:.1f} requests a task"
    )


def takeover():
    """From the request that kills a lead to the first request of the next."""
    deaths, gaps = [], []

    def mortal(scene):
        if len(gaps) < len(deaths):
            gaps.append(time.monotonic() - deaths[-1])
        elif scene.turn:
            deaths.append(time.monotonic())
            return Fail(400, "It dies.")
        return lead(scene)

    with running(TASKS_WITH_DEATHS, Cast(lead=mortal)):
        median, worst = statistics.median(gaps) * 1000, max(gaps) * 1000
    print(f"takeover, while lanes run: median {median:.0f} ms, worst {worst:.0f} ms of {len(gaps)}")


if __name__ == "__main__":
    if not sys.argv[1:]:
        takeover()
    for size in map(int, sys.argv[1:] or (25, 50, 100, 200)):
        overhead(size)
