"""Everything that happens in a plan. The entries are stored in the swarm's event log."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import Annotated, Literal, TypeAlias

import msgspec

from volery.plans.contract import Contract
from volery.records.base import Record
from volery.records.events import Event, Journaled
from volery.tools.define import Arguments, shown

LEAD, VOLERY = "lead", "volery"
"""Two addresses. A lane's is the id of its task."""
CLASSES = {
    "C1": "authority",
    "C2": "consent",
    "C3": "ambiguity",
    "C4": "quality",
    "C5": "damage",
    "C6": "terms",
    "C7": "capacity",
}
MAX_MESSAGE = 4_000
Text: TypeAlias = Annotated[
    str, msgspec.Meta(min_length=1, max_length=MAX_MESSAGE), shown(type="string")
]


# What the lead and the lanes may do. Each is a tool of the same name.


class Act(Arguments, tag=str.lower, tag_field="act"):
    pass


class Merge(Act):
    """Merge a task that is done. It lands only if the gates hold on the merged tree."""

    task: str


class Rework(Act):
    """Send a task that is done, or out of tries, back to its lane with your guidance."""

    task: str
    guidance: Text


class Ask(Act):
    """Ask `lead`, or the lane of a task. Then end your turn: the reply comes as a message.

    Across repositories, give your `assumption` and go on without waiting.
    """

    to: str
    text: Text
    assumption: Annotated[str, msgspec.Meta(max_length=MAX_MESSAGE), shown(type="string")] = ""


class Reply(Act):
    """Answer an ask, by its id."""

    ask: str
    text: Text


class Notify(Act):
    """Tell `lead`, or the lane of a task, something that needs no answer."""

    to: str
    text: Text


class Decide(Act):
    """Record how you settled something that is not critical."""

    options: Annotated[
        list[Text], msgspec.Meta(max_length=10), shown(items={"type": "string"}, type="array")
    ]
    choice: Text
    reason: Text
    undo: Text


class Escalate(Act):
    """Ask the operator one precise question, only if it is critical. It parks the task.

    C1: an act outside the grant. C2: a permission, login or payment. C3: different outcomes fit,
    and nothing recorded decides. C4: a gate passes only if weakened. C5: unexplained loss or
    corruption. C6: legal, licence or privacy. C7: no capacity.
    """

    kind: Annotated[
        Literal["C1", "C2", "C3", "C4", "C5", "C6", "C7"], shown(type="string", enum=[*CLASSES])
    ] = msgspec.field(name="class")
    question: Text
    task: str = ""


class Outline(Act):
    """Write down your own short plan. Whoever takes over from you reads it first."""

    text: Text


class Plant(Act):
    """Name a defect that your tests must catch: `old` becomes `new` in a throwaway copy."""

    path: str
    old: Text
    new: str


class Successor(Act):
    """Name the account on which the next lead starts."""

    account: str


class Publish(Act):
    name: str = ""
    repo: str = ""


class Push(Publish):
    """Push the plan's branch, and its tags, to the remote. name: the remote, if not origin."""


class Tag(Publish):
    """Tag the plan's branch as `name`."""


class Pr(Publish):
    """Open a pull request with the operator's command."""


class Release(Publish):
    """Release with the operator's command. name: the version."""


AnyAct: TypeAlias = (
    Merge | Rework | Ask | Reply | Notify | Decide | Escalate | Outline | Plant | Successor
) | (Push | Tag | Pr | Release)


# The entries.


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
    log: str | None = None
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
    act: Push | Tag | Pr | Release
    call: str
    output: str


class Answered(Entry):
    """The only entry that speaks for the operator, besides the contract."""

    escalation: str
    text: str


class Observed(Entry):
    text: str
    asleep_until: float = 0.0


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


def name_of(act: Act | type[Act]) -> str:
    return str(act.__struct_config__.tag)
