"""The event log, folded into what a person watches."""

from collections import Counter

import msgspec

from volery.records import events
from volery.records.children import Status
from volery.records.messages import Usage
from volery.records.swarms import SwarmStatus


class Row(msgspec.Struct):
    """The dots of one phase."""

    dots: list[Status] = []
    counts: dict[Status, int] = msgspec.field(default_factory=lambda: dict.fromkeys(Status, 0))

    @property
    def ended(self) -> int:
        return sum(count for status, count in self.counts.items() if status.ended)


class Dot(msgspec.Struct):
    row: Row
    position: int
    group_id: str
    label: str | None


class Board:
    def __init__(self) -> None:
        self.phases: dict[str, Row] = {}
        self.dots: dict[str, Dot] = {}
        self.usage = Usage()
        self.narration = ""
        self.status = SwarmStatus.RUNNING
        self._unspawned: Counter[str] = Counter()
        self._expected: dict[str, int] = {}

    @property
    def counts(self) -> Counter[Status]:
        return sum((Counter(row.counts) for row in self.phases.values()), Counter())

    @property
    def waiting(self) -> int:
        """Calls that have no child yet, as they wait at the live cap."""
        return (+self._unspawned).total()

    def apply(self, event: events.Event) -> None:
        match event:
            case events.Spent():
                self.usage += event.usage
            case events.Started():
                self._move(event.run_id, Status.RUNNING)
            case events.Ended():
                self._move(event.run_id, event.status)
            case events.Spawned():
                self._add(event)
            case events.Parked():
                self._move(event.run_id, Status.QUEUED)
            case events.Expected(group_id=group_id):
                self._unspawned[group_id] += event.total - self._expected.get(group_id, 0)
                self._expected[group_id] = event.total
            case events.Phase():
                self._row(event.title)
            case events.Logged(level=None):
                self.narration = event.text
            case events.Changed():
                self.status = event.status
                if event.status.finished:
                    self._unspawned.clear()

    def _row(self, title: str) -> Row:
        return self.phases.get(title) or self.phases.setdefault(title, Row())

    def _add(self, event: events.Spawned) -> None:
        row = self._row(event.phase or "")
        self.dots[event.run_id] = Dot(row, len(row.dots), event.group_id, event.label)
        row.dots.append(Status.QUEUED)
        row.counts[Status.QUEUED] += 1
        self._unspawned[event.group_id] -= 1

    def _move(self, run_id: str, status: Status) -> None:
        dot = self.dots[run_id]
        row = dot.row
        row.counts[row.dots[dot.position]] -= 1
        row.counts[status] += 1
        row.dots[dot.position] = status
