"""The event log, folded into the text of one message for each group and each escalation."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from volery.records import events
from volery.records.children import Kind, Status
from volery.records.display import bar, clip
from volery.records.redaction import redact
from volery.records.swarms import Header, SwarmStatus
from volery.swarm.board import Board, Row

_GROUP, _ESCALATION = "group:", "escalation:"
"""How a topic begins. A topic is what one message is about."""
_LONGEST = 1700
"""In UTF-16 units. Discord takes the least: 2,000, with what makes the text literal."""
_MOST_PHASES = 6
_BAR_WIDTH = 10


class Bulletin:
    def __init__(self, header: Header, secrets: Collection[str]) -> None:
        self._header = header
        self._secrets = secrets
        self._boards: defaultdict[str, Board] = defaultdict(Board)
        self._group_of: dict[str, str] = {}
        self._newest = ""
        self._troubles: dict[str, str] = {}
        self.escalations: dict[str, str] = {}
        self._change = events.Changed(SwarmStatus.RUNNING)

    def topics(self) -> list[str]:
        groups = (_GROUP + group for group, board in self._boards.items() if board.dots)
        return [*self.escalations, *groups]

    def apply(self, event: events.Event) -> list[str]:
        """Returns the topics whose text may have changed."""
        also = []
        match event:
            case events.Escalated():
                self.escalations.setdefault(_ESCALATION + event.id, event.text)
                return [_ESCALATION + event.id]
            case events.Changed():
                self._change = event
                for board in self._boards.values():
                    board.apply(event)
                return self.topics()
            case events.Spawned() if event.kind is not Kind.PARENT:
                also = [_GROUP + self._newest] if self._group_of else []
                group = self._newest = self._group_of[event.run_id] = event.group_id
            case events.Expected() | events.Phase() | events.Logged():
                group = event.group_id
            case events.Started() | events.Parked() | events.Spent() | events.Ended() if (
                event.run_id in self._group_of
            ):
                group = self._group_of[event.run_id]
            case _:
                return []
        board = self._boards[group]
        board.apply(event)
        if isinstance(event, events.Ended) and event.error:
            label = self._plain(board.dots[event.run_id].label or event.run_id, 40)
            self._troubles[group] = f"Last error, in {label}: {event.error}"
        return [*also, _GROUP + group] if board.dots else []

    def text(self, topic: str) -> str:
        """Its first line holds nothing that a model or a script wrote."""
        if topic in self.escalations:
            asked = self._plain(self.escalations[topic], _LONGEST, keep_lines=True)
            text = f"Swarm {self._header.id} needs you\n{asked}"
        else:
            text = "\n".join(filter(None, self._status(topic.removeprefix(_GROUP))))
        return text.encode("utf-16-le")[: 2 * _LONGEST].decode("utf-16-le", "ignore").rstrip()

    def _status(self, group: str) -> Iterator[str]:
        board, change = self._boards[group], self._change
        counts = board.counts
        counts[Status.QUEUED] += board.waiting
        # A group that is over keeps its text, or each pause would edit every old message.
        is_over = group != self._newest and not counts[Status.QUEUED] + counts[Status.RUNNING]
        yield f"Swarm {self._header.id}: {'group ended' if is_over else change.status}"
        yield self._plain(self._header.name, 80)
        for title, row in list(board.phases.items())[-_MOST_PHASES:]:
            yield f"{_progress(row)} {self._plain(title, 40)}".rstrip()
        yield ", ".join(f"{counts[status]:,} {status}" for status in Status if counts[status])
        cost = "" if board.usage.cost_usd is None else f", ${board.usage.cost_usd:,.2f}"
        yield f"{board.usage.tokens:,} tokens{cost}"
        yield self._plain(board.narration and f"> {board.narration}", 200)
        yield self._plain(self._troubles.get(group, ""), 200)
        yield "" if is_over else self._plain(change.reason or "", 300)

    def _plain(self, text: str, width: int, *, keep_lines: bool = False) -> str:
        text, kept = redact(text, self._secrets), "\n" * keep_lines
        shown = "".join(c if c.isprintable() or c == kept else " " for c in text[: width + 1])
        return clip(shown, width).strip()


def _progress(row: Row) -> str:
    ended, total = row.ended, len(row.dots)
    return f"{bar(_BAR_WIDTH * ended // max(total, 1), _BAR_WIDTH)} {ended:,}/{total:,}"
