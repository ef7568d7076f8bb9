"""What capacity checks add to the fan-out: no pool, against pools of metered accounts.

scripts/bench capacity [CHILDREN] [ROUNDS]
"""

import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.trial import Workload, command, instant_model, last_words, settings, started

POOLS = {"no pool": [], "1 account": ["--pool", "a"], "3 accounts": ["--pool", "a,b,c"]}
ACCOUNT = {"model": "bench/instant", "limits": [{"tokens": 10**12, "per": "day"}]}


def measure(workload, flags, folder):
    """Seconds on the clock, and of CPU."""
    with instant_model() as (url, counts):
        accounts = {"accounts": dict.fromkeys("abc", ACCOUNT)} if flags else {}
        (folder / "volery.json").write_text(json.dumps(settings(url) | accounts))
        arguments = command("volery", workload, url, "run", f"bench-{time.time_ns()}")
        began = time.perf_counter()
        with started([*arguments, *flags], folder, folder) as process:
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - began
            process.returncode = status
        if status or counts()["requests"] != workload.children:
            sys.exit(f"It failed, or made more requests than children.\n{last_words(folder)}")
    return seconds, usage.ru_utime + usage.ru_stime


def main(children=5000, rounds=7):
    with tempfile.TemporaryDirectory(prefix="bench") as name:
        measure(Workload("fanout", 1), [], Path(name))  # compiles the engine
        taken = {pool: [] for pool in POOLS}
        for _ in range(rounds):
            for pool, flags in POOLS.items():
                taken[pool].append(measure(Workload("fanout", children), flags, Path(name)))
    medians = {pool: [*map(statistics.median, zip(*t, strict=True))] for pool, t in taken.items()}
    plain_seconds, plain_cpu = medians["no pool"]
    for pool, (seconds, cpu) in medians.items():
        print(
            f"{pool:<11} {seconds:.2f} s ({seconds / plain_seconds - 1:+.1%}), "
            f"{cpu:.2f} s of CPU ({cpu / plain_cpu - 1:+.1%})"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
