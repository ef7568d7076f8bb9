"""How a swarm's end is told: the result, a summary for the operator, and the exit status."""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from volery.cli.launch import FAILED, PAUSED
from volery.cli.progress import tally
from volery.cli.terminal import elapsed, money, one_line, print_json, print_value, say, spending
from volery.gateway.archive import Archive
from volery.records.swarms import Delivery, Failure, Header, Summary, SwarmKind, SwarmStatus
from volery.store.reading import SwarmReader

_MOST_CAUSES = 10
_MOST_NAMES = 5
_EXIT_STATUS = {SwarmStatus.DONE: 0, SwarmStatus.FAILED: FAILED, SwarmStatus.STOPPED: FAILED}


def conclude(archive: Archive, swarm: Summary | str, as_json: bool, *, deliver: bool = True) -> int:
    """With `deliver`, the value goes to the file that the operator named, if any."""
    summary = archive.summary(swarm, with_value=False) if isinstance(swarm, str) else swarm
    with archive.open(summary.id) as reader:
        summary.value = reader.value()
        out = reader.header().delivery.out if deliver else None
        told = _describe(reader, summary)
    is_done = summary.status is SwarmStatus.DONE
    if as_json:
        print_json(summary)
    elif is_done and not out and summary.value is not None:
        print_value(summary.value)
    say(told)
    if is_done and summary.kind is SwarmKind.SCRIPT and summary.value is None:
        say("The script returned no value.")
    if is_done and out:
        from volery.cli.tables import write_value

        write_value(summary.value, Path(out))
        say(f"Wrote {out}")
    return _EXIT_STATUS.get(summary.status, PAUSED)


def describe(archive: Archive, summary: Summary) -> str:
    with archive.open(summary.id) as reader:
        return _describe(reader, summary)


def _describe(reader: SwarmReader, summary: Summary) -> str:
    header, grants = reader.header(), reader.missing_grants()
    waiting = 0 if summary.status.finished else reader.waiting_calls()
    lines = [_headline(summary, header, waiting), summary.error, *_failures(summary)]
    for tool, count in summary.denials.items():
        lines.append(f"Denied: {tool} ({count:,}x). Grant it with --allow {grants[tool]}")
    if summary.branches:
        lines.append(f"Branches: {_some(summary.branches, 20)}")
    lines += [_projection(summary, header.delivery), _next_step(summary, header)]
    return "\n".join(filter(None, lines))


def _headline(summary: Summary, header: Header, waiting: int) -> str:
    reused = f" ({summary.reused:,} reused)" if summary.reused else ""
    parts = [f"{summary.id} {summary.status}", tally(summary.counts) + reused]
    if waiting:
        parts.append(f"{waiting:,} more {'call waits' if waiting == 1 else 'calls wait'}")
    parts.append(spending(summary.usage))
    if header.halted_at:
        parts.append(elapsed(header.halted_at - header.created_at - header.paused_seconds))
    return " · ".join(parts)


def _failures(summary: Summary) -> Iterator[str]:
    """Grouped by cause, since many children tend to fail for the same one."""
    by_cause: defaultdict[str, list[Failure]] = defaultdict(list)
    for failure in summary.failures:
        by_cause[f"{failure.status}: {one_line(failure.error or '', 400)}"].append(failure)
    for cause, failures in list(by_cause.items())[:_MOST_CAUSES]:
        names = [f"{f.run_id} ({one_line(f.label, 40)})" if f.label else f.run_id for f in failures]
        yield f"  {_some(names, _MOST_NAMES)} {cause}"
    if len(by_cause) > _MOST_CAUSES:
        yield f"  For {len(by_cause) - _MOST_CAUSES:,} more causes: volery export {summary.id}"


def _some(names: list[str], most: int) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def _projection(summary: Summary, delivery: Delivery) -> str | None:
    tried, rows, usage = delivery.rows_tried, delivery.rows_in_all, summary.usage
    if not tried or not rows or summary.status is not SwarmStatus.DONE or summary.reused:
        return None
    scale = rows / tried
    cost = "" if usage.cost_usd is None else f" and {money(usage.cost_usd * scale)}"
    return (
        f"That was {tried:,} of {rows:,} rows. All of them would take about "
        f"{sum(summary.counts.values()) * scale:,.0f} children, "
        f"{usage.tokens * scale:,.0f} tokens{cost}. Add --reuse {summary.id} to keep these."
    )


def _next_step(summary: Summary, header: Header) -> str | None:
    halt = header.halt
    if summary.status is SwarmStatus.RUNNING:
        return f"Follow it with: volery watch {summary.id}"
    if header.kind is SwarmKind.LIBRARY:
        return None if header.is_final else "To go on, run its program again."
    if not header.is_final:
        remedy = f" {halt.remedy}" if halt and halt.remedy else ""
        return f"Go on with: volery resume {summary.id}{remedy}"
    is_whole = summary.status is SwarmStatus.DONE and not (summary.failures or summary.denials)
    if header.kind is SwarmKind.SCRIPT and not is_whole and any(summary.counts.values()):
        again = f"volery run {shlex.quote(header.name)} --reuse {summary.id}"
        return f"To run it again and keep what is done, add your flags to: {again}"
    return None
