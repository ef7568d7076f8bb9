"""What a child's place in a larger whole means for its accounts and handoffs."""

from pathlib import Path
from typing import TYPE_CHECKING

from volery.accounts.picking import Wish
from volery.records.children import Attempt
from volery.records.errors import Paused
from volery.records.handoffs import Heading, Packet

if TYPE_CHECKING:
    from volery.swarm.runs import Run

_NO_WISH = Wish()


class Role:
    """That of a child outside any plan. A plan's lead, lanes and reviewers have their own."""

    moves_when_low = False
    """A new turn hands off from a `low` account if an `ok` one is free."""
    is_lead = False
    answers_in_words = True
    """False where its acts are its whole result, so that it may end a turn in silence."""
    env: tuple[tuple[str, str], ...] = ()
    """Variables for its commands."""
    may_use_network = True
    """False where its own terms are narrower than the swarm's."""

    def __init__(self, run: "Run") -> None:
        self.run = run

    def wish(self) -> Wish:
        return _NO_WISH

    def stuck(self, reason: str, remedy: str | None = None) -> Paused:
        """No account has room, or resets in time."""
        return self.run.swarm.pause(reason, remedy)

    def heading(self) -> Heading:
        child = self.run.child
        return Heading(plan=self.run.swarm.id, task=child.label or child.run_id)

    def folder(self) -> Path:
        """Where its packets go."""
        return self.run.swarm.services.folder.work / "handoff"

    def brief(self) -> str:
        """The task, for a successor that has seen nothing of the session."""
        read, child = self.run.swarm.store.read, self.run.child
        first = next(read.turns(child.session_key))
        opening = [] if first.number == child.number else [read.task(first.number).prompt]
        return "\n\n[…]\n\n".join([*opening, self.run.task.prompt])

    def accepted(self, attempt: Attempt, packet: Packet) -> None:
        """What it writes to the store is committed along with the successor, `attempt`."""
