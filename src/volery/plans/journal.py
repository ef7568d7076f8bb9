"""Everything that happens in a plan. The entries are stored in the swarm's event log."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import TypeAlias

import msgspec

from volery.plans.acts import AnyAct, Publication
from volery.plans.contract import Contract
from volery.records.base import Record
from volery.records.events import Event, Journaled

LEAD, VOLERY = "lead", "volery"
"""Two addresses. A lane's is the id of its task."""


class Entry(Record, tag=str.lower, kw_only=True):
    at: float = 0.0


class Contracted(Entry):
    contract: Contract
    bases: dict[str, str]
    """The commit that the plan's branch starts from, in each repository."""


class Reserved(Entry):
    """The lead is kept for someone outside: for their claim, or as their lease."""

    until: float


class Launched(Entry):
    """A fresh session. For the lead, that is a new epoch."""

    who: str
    session: str
    outside: bool = False


class Woken(Entry):
    """A turn begins, as the child `run_id`, with all the mail so far."""

    who: str
    run_id: str


class Seated(Entry):
    who: str
    account: str


class Succeeded(Entry):
    """A handoff was accepted. For the lead, that is a new epoch."""

    who: str
    attempt: int
    account: str
    packet: str
    reason: str


class Rested(Entry):
    who: str
    capacity: str = ""


class Left(Entry):
    who: str
    trouble: str


class Acted(Entry):
    who: str
    epoch: int
    act: AnyAct
    call: str = ""
    """Names the tool call, which a crash may repeat."""


class Fenced(Entry):
    """An act was refused, as its author has been superseded."""

    caller: str
    act: AnyAct


class Lapsed(Entry):
    ask: str


class Reminded(Entry):
    """Nothing else can happen until the lead acts."""


class Dispatched(Entry):
    task: str
    epoch: int


class Submitted(Entry):
    task: str


class Proof(StrEnum):
    SEEN_TO_FAIL = "seen to fail"
    PLANTED = "failed on a planted defect"
    GUARD = "regression guard"


class Verdict(Record, kw_only=True):
    onto: str = ""
    head: str = ""
    failure: str | None = None
    is_beyond_lane: bool = False
    gates: dict[str, Proof] = {}
    measures: list[str] = []
    reviewer: str | None = None
    findings: list[str] = []


class Judged(Entry):
    task: str
    verdict: Verdict


class Landing(Entry):
    """Stored before the branch moves, so that a crash between the two merges nothing twice."""

    task: str
    commit: str


class Merged(Entry):
    task: str
    commit: str


class Bounced(Entry):
    """What passed alone does not pass with what has landed since."""

    task: str
    failure: str


class Cleared(Entry):
    task: str


class Published(Entry):
    act: Publication
    call: str
    output: str


class Answered(Entry):
    """The only entry that speaks for the operator, besides the contract."""

    escalation: str
    text: str


class Observed(Entry):
    text: str
    asleep_until: float = 0.0
    is_failed_publication: bool = False


class Stalled(Entry):
    reason: str
    remedy: str | None = None


class Finished(Entry):
    pass


AnyEntry: TypeAlias = (
    (Contracted | Reserved | Launched | Seated | Woken | Rested | Left | Acted | Fenced | Lapsed)
    | (Reminded | Dispatched | Submitted | Judged | Landing | Merged | Bounced | Cleared)
    | (Succeeded | Published | Answered | Observed | Stalled | Finished)
)
_DECODER: msgspec.json.Decoder[AnyEntry] = msgspec.json.Decoder(AnyEntry)


def entries_of(events: Iterable[tuple[int, Event]]) -> Iterator[AnyEntry]:
    return (_DECODER.decode(event.entry) for _, event in events if isinstance(event, Journaled))
