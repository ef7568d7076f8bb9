"""The drill: a small plan, on which accounts are made to run out at the worst moments."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import asdict

from volery.host.git import Git
from volery.plans import acts, briefs
from volery.plans import journal as j
from volery.plans.conductor import Conductor
from volery.plans.journal import LEAD
from volery.plans.rules import Caller
from volery.records.errors import ToolError
from volery.records.events import Event

ACCOUNTS_NEEDED = 3
"""The lead's, the lane's, and one for the lane to go to."""
_LANE = "T1"


async def make_repository(git: Git) -> Path:
    """Returns the plan in it."""
    plan = git.folder / "PLAN.md"
    plan.write_text(briefs.instructions("drill") + "\n")
    await git("init", "--quiet")
    await git("add", plan.name)
    author = await git.identity()
    await git(*author, "commit", "--quiet", "--no-gpg-sign", "-m", "Start the drill")
    return plan


class Saboteur:
    """Caps the lane's account when it asks, and the lead's once the lane has handed off."""

    def __init__(self, plan: Conductor) -> None:
        self._plan, self._caps = plan, plan.swarm.services.runners.pool.caps
        self._before = dict(self._caps)
        self._victims = [_LANE, LEAD]
        self._stale_act: asyncio.Task[None] | None = None
        """Held, as the loop itself would let it be collected."""
        plan.swarm.log.watchers.append(self._hear)

    def _hear(self, event: Event) -> None:
        match next(j.entries_of([(0, event)]), None), self._victims[:1]:
            case j.Acted(who=who, act=acts.Ask()), [victim] if who == victim == _LANE:
                self._cap(_LANE)
            case j.Succeeded(who=who) as entry, [victim] if who == victim:
                del self._victims[0]
                if who == _LANE:
                    self._cap(LEAD)
                elif (lead := self._plan.state.lead) and lead.turn:
                    old = Caller(lead.turn, entry.attempt - 1)
                    self._stale_act = asyncio.create_task(self._act_as(old))

    def _cap(self, who: str) -> None:
        member = self._plan.state.members.get(who)
        self._caps.clear()
        self._caps |= self._before | ({(member.account or "").casefold(): 1} if member else {})

    async def _act_as(self, old_lead: Caller) -> None:
        with suppress(ToolError):
            act = acts.Decide([], "Go on as the lead", "It came back.", "Step down.")
            await self._plan.door.take(old_lead, act)


def assess(entries: Sequence[j.AnyEntry]) -> dict[str, bool]:
    """What the journal shows, and what it does not."""

    def first(kind: type, **fields: object) -> int:
        places = (at for at, entry in enumerate(entries) if isinstance(entry, kind))
        fits = (at for at in places if fields.items() <= asdict(entries[at]).items())
        return next(fits, len(entries))

    taken = [entry for entry in entries if isinstance(entry, j.Acted)]
    asks = [a for a in taken if isinstance(a.act, acts.Ask) and LEAD not in (a.who, a.act.to)]
    replies = [a for a in taken if isinstance(a.act, acts.Reply) and a.who != LEAD]
    passes = [e.verdict for e in entries if isinstance(e, j.Judged) and not e.verdict.failure]
    is_proven = all(j.Proof.SEEN_TO_FAIL in verdict.gates.values() for verdict in passes)
    landed, end = first(j.Merged, task=_LANE), len(entries)
    return {
        "One lane asked another, and got its reply": bool(asks and replies),
        "A lane handed off, and its successor passed the gate": (
            first(j.Succeeded, who=_LANE) < landed < end
        ),
        "The lead handed over, and the new lead finished": (
            first(j.Succeeded, who=LEAD) < first(j.Finished) < end
        ),
        "An act of the old lead was refused": first(j.Fenced) < end,
        "Each gate was seen to fail, and then passed": len(passes) >= 3 and is_proven,
        "No person was needed": first(j.Answered) == first(j.Stalled) == end,
    }
