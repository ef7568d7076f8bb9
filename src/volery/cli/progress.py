"""A swarm's events on standard error: live dots on a terminal, and sparse lines anywhere else."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager

from volery.cli.terminal import elapsed, one_line, say, spending
from volery.records import events
from volery.records.children import Status
from volery.records.display import bar
from volery.swarm.board import Board

_BAR_WIDTH = 12
_ONLY_DOTS = {events.Spawned, events.Started, events.Spent, events.Ended}


def tally(counts: Mapping[Status, int], waiting: int = 0) -> str:
    counts = {**counts, Status.QUEUED: counts.get(Status.QUEUED, 0) + waiting}
    order = sorted(Status, key=lambda status: not status.ended)
    return ", ".join(f"{counts[s]:,} {s}" for s in order if counts.get(s)) or "no children"


class Lines:
    """The plain view, for a pipe or a log file. `Dots` builds on it."""

    frame_seconds: float = 10

    def __init__(self) -> None:
        self.board = Board()
        self._began = time.monotonic()
        self._last_tally = ""
        self._downloads: dict[str, events.Downloading] = {}

    def hear(self, event: events.Event) -> None:
        self.board.apply(event)
        if type(event) in _ONLY_DOTS:
            return
        if isinstance(event, events.Downloading):
            self._downloads[event.model] = event
        elif line := self.line_for(event):
            self.write(line)

    def line_for(self, event: events.Event) -> str | None:
        match event:
            case events.Phase():
                return f"== {one_line(event.title)}"
            case events.Logged() | events.Notice() | events.Escalated():
                return event.text
            case events.HandedOff(run_id=run_id, reason=reason):
                return f"{run_id} handed off from {event.source} to {event.target} ({reason})."
        return None

    def write(self, line: str) -> None:
        say(line)

    def standing(self) -> str:
        board = self.board
        return f"{tally(board.counts, board.waiting)} · {spending(board.usage)}"

    def downloads(self) -> Iterator[str]:
        for event in self._downloads.values():
            if event.done < event.total:
                progress = bar(_BAR_WIDTH * event.done // event.total, _BAR_WIDTH)
                megabytes = f"{event.done / 1e6:,.0f}/{event.total / 1e6:,.0f} MB"
                yield f"Downloading {one_line(event.model)} {progress} {megabytes}"

    def clock(self) -> str:
        return elapsed(time.monotonic() - self._began)

    def frame(self) -> None:
        for line in self.downloads():
            say(line)
        if (standing := self.standing()) != self._last_tally:
            self._last_tally = standing
            say(f"{standing} · {self.clock()}")

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """While the terminal is used for something else."""
        yield

    def close(self) -> None:
        pass


@asynccontextmanager
async def showing() -> AsyncIterator[Lines]:
    """The view that suits standard error. The caller passes new events to its `hear`."""
    if sys.stderr.isatty():
        from volery.cli.dots import Dots

        view: Lines = Dots()
    else:
        view = Lines()

    async def animate() -> None:
        while True:
            await asyncio.sleep(view.frame_seconds)
            view.frame()

    animation = asyncio.create_task(animate())
    try:
        yield view
    finally:
        animation.cancel()
        view.close()
