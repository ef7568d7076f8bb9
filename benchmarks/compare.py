"""Times Volery beside its peers, as whole processes, and prints a Markdown table a workload."""

import os
import platform
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import click

from benchmarks.chart import chart
from benchmarks.trial import CONTESTANTS, PEERS, TrialFailed, Workload, run_trial

WORKLOADS = {
    "fanout": Workload("fanout", 5000),
    "chain": Workload("chain", 500, width=1),
    "one": Workload("fanout", 1, width=1),
    "crash": Workload("fanout", 1000, contestants=("volery", *PEERS), crash=True),
}
COUNT = click.IntRange(min=1)
HEADER = """
| contestant | seconds | range | x Volery | peak MB | requests | repeated | bytes a request |
|---|--:|--:|--:|--:|--:|--:|--:|"""


def median(trials):
    return sorted(trials, key=lambda figures: figures.seconds)[len(trials) // 2]


def report(name, workload, trials):
    note = ", killed half way; time and memory are those of the resume" if workload.crash else ""
    print(f"\n{name}: {workload.children:,} children, {workload.width} wide{note}\n{HEADER}")
    for contestant, runs in trials.items():
        run, times = median(runs), [figures.seconds for figures in runs]
        ratio = (
            f"{run.seconds / median(trials['volery']).seconds:.1f}" if "volery" in trials else ""
        )
        print(
            f"| {contestant} | {run.seconds:.2f} | {min(times):.2f}-{max(times):.2f} | {ratio} "
            f"| {run.peak_bytes / 1e6:.0f} | {run.requests} | {run.requests - workload.children} "
            f"| {run.request_bytes // run.requests} |",
            flush=True,
        )


def race(workload, contestants, repeats, home):
    """The figures of each contestant that never failed. They take turns, to share any drift."""
    trials = {contestant: [] for contestant in contestants}
    for number in range(repeats + 1):
        # The first round is one untimed child, which fills the caches of compiled code.
        work = workload if number else replace(workload, children=1, crash=False)
        for contestant in list(trials):
            try:
                trials[contestant].append(run_trial(contestant, work, home))
            except TrialFailed as failure:
                print(f"{contestant} failed: {failure}", file=sys.stderr)
                del trials[contestant]
    return {contestant: runs[1:] for contestant, runs in trials.items()}


@click.command(help=__doc__)
@click.option("-w", "--workload", "names", type=click.Choice(list(WORKLOADS)), multiple=True)
@click.option("-c", "--contestant", "chosen", type=click.Choice(CONTESTANTS), multiple=True)
@click.option("-n", "--children", type=COUNT, help="Instead of each workload's own number.")
@click.option("--width", type=COUNT, help="Instead of each workload's own width.")
@click.option("-r", "--repeats", type=COUNT, default=3, help="The median run is shown.")
@click.option("--chart", "svg", type=Path, help="Draw the times in this SVG file.")
def main(names, chosen, children, width, repeats, svg):
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    all_passed, panels = True, {}
    with tempfile.TemporaryDirectory() as home:
        for name in names or WORKLOADS:
            workload = WORKLOADS[name]
            if workload.children > 1:
                workload = replace(workload, children=children or workload.children)
            workload = replace(workload, width=width or workload.width)
            contestants = [c for c in workload.contestants if c in (chosen or CONTESTANTS)]
            trials = race(workload, contestants, repeats, Path(home))
            report(name, workload, trials)
            all_passed &= len(trials) == len(contestants)
            if not workload.crash:
                drawn = [name for name in ("volery", *PEERS) if name in trials]
                title = f"{name}: {workload.children:,}, {workload.width} at once"
                panels[title] = {name: median(trials[name]).seconds for name in drawn}
    if svg:
        svg.write_text(chart(panels))
    sys.exit(not all_passed)


if __name__ == "__main__":
    main(prog_name="scripts/bench")
