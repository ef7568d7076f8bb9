"""Live dots by phase."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import groupby

from rich.console import Console
from rich.live import Live
from rich.text import Text

from volery.cli.progress import Lines
from volery.cli.terminal import one_line, plain
from volery.records import events
from volery.records.children import Status
from volery.swarm.board import Row

_DOTS = {
    Status.DONE: ("●", "green"),
    Status.FAILED: ("✗", "red"),
    Status.TIMEOUT: ("!", "yellow"),
    Status.KILLED: ("-", "magenta"),
    Status.RUNNING: ("◐", "cyan"),
    Status.QUEUED: ("·", "dim"),
}
_TITLE_WIDTH = 16
_MOST_PHASES = 10
_TERMINAL_MAY_BE_GONE = suppress(OSError)


class Dots(Lines):
    frame_seconds = 0.1

    def __init__(self) -> None:
        super().__init__()
        self._console = Console(stderr=True)
        self._live = Live(
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        )
        self._live.start()

    def line_for(self, event: events.Event) -> str | None:
        match event:
            case events.Phase() | events.Logged(level=None):
                return None  # the frame shows them
        return super().line_for(event)

    def write(self, line: str) -> None:
        with _TERMINAL_MAY_BE_GONE:
            self._console.print(Text(plain(line)), soft_wrap=True)

    def frame(self) -> None:
        with _TERMINAL_MAY_BE_GONE:
            self._live.update(self._picture(), refresh=True)

    @contextmanager
    def hidden(self) -> Iterator[None]:
        self._live.stop()
        try:
            yield
        finally:
            self._live.start()

    def close(self) -> None:
        with _TERMINAL_MAY_BE_GONE:
            self._live.stop()
            if rows := self._rows():
                self._console.print(Text("\n").join(rows))

    def _picture(self) -> Text:
        narration = [Text(one_line(self.board.narration), "italic")] * bool(self.board.narration)
        meter = Text(f"{self.standing()} · {self.clock()}", "bold")
        return Text("\n").join([*self._rows(), *map(Text, self.downloads()), *narration, meter])

    def _rows(self) -> list[Text]:
        room = max(10, self._console.width - _TITLE_WIDTH - 17)
        phases = list(self.board.phases.items())[-_MOST_PHASES:]
        return [_row(title, row, room) for title, row in phases]


def _row(title: str, row: Row, room: int) -> Text:
    line = Text(one_line(title or "children", _TITLE_WIDTH))
    line.truncate(_TITLE_WIDTH, pad=True)
    line.append(" ")
    total = len(row.dots)
    if total <= room:
        stretches = [(status, len(list(dots))) for status, dots in groupby(row.dots)]
    else:  # a dot stands for several children, and a lone failure still gets one
        share = (room - len(_DOTS)) / total
        stretches = [(s, max(1, round(row.counts[s] * share))) for s in _DOTS if row.counts[s]]
    for status, length in stretches:
        mark, style = _DOTS[status]
        line.append(mark * length, style)
    return line.append(f" {row.ended:,}/{total:,}", "dim")
