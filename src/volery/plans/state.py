"""How a plan stands: the sum of its journal, and nothing else."""

from collections import defaultdict
from dataclasses import dataclass, field
from enum import Enum, StrEnum

from volery.plans.acts import Escalate, Plant, Publish
from volery.plans.contract import Contract
from volery.plans.journal import LEAD, Published, Verdict


class Stage(StrEnum):
    WAITING = "waiting"  # for the tasks before it, or for room
    WORKING = "working"
    CHECKING = "checking"  # gates and review
    READY = "ready"  # for the lead to merge it
    MERGING = "merging"
    MERGED = "merged"
    STUCK = "stuck"  # out of tries, so it is for the lead to settle
    PARKED = "parked"  # escalated


@dataclass(slots=True)
class Progress:
    stage: Stage = Stage.WAITING
    is_dispatched: bool = False
    checks: int = 0
    tries: int = 0
    reworks: int = 0
    bounces: int = 0
    outline: str = ""
    defect: Plant | None = None
    failure: str = ""
    guidance: list[str] = field(default_factory=list)
    verdict: Verdict | None = None
    """The last one that passed, for as long as it holds."""
    commit: str | None = None
    """On the plan's branch, or about to be."""
    is_cleared: bool = False


@dataclass(slots=True)
class Member:
    """The lead, or a lane."""

    session: str
    is_outside: bool = False
    is_briefed: bool = False
    turn: str | None = None
    """The runId of the turn that is under way."""
    attempt: int = 1
    account: str | None = None
    capacity: str = ""
    messages: int = 0


class Sort(Enum):
    WORK = "work"
    ASK = "ask"  # the only sort that wakes a lane whose work is done
    NOTE = "note"  # meant for one attempt, and dropped with it
    REPORT = "report"  # wakes nobody, and goes along with the next letter that does


@dataclass(frozen=True, slots=True)
class Letter:
    sort: Sort
    text: str


@dataclass(slots=True)
class OpenAsk:
    asker: str
    to: str
    text: str
    since: float
    blocks: bool
    lapses: int = 0


@dataclass(slots=True)
class Escalation:
    id: str
    by: str
    act: Escalate
    is_open: bool = True
    answer: str | None = None


@dataclass(slots=True)
class State:
    contract: Contract = field(default_factory=lambda: Contract(title="", terms=(), tasks={}))
    tips: dict[str, str] = field(default_factory=dict)
    """For each repository, the last commit that Volery put on the plan's branch."""
    tasks: dict[str, Progress] = field(default_factory=dict)
    queue: list[str] = field(default_factory=list)
    """The tasks that the lead has merged and that have yet to land."""
    landed: list[str] = field(default_factory=list)
    seen_to_fail: set[str] = field(default_factory=set)

    members: dict[str, Member] = field(default_factory=dict)
    """By address, in launch order."""
    launches: int = 0
    turns: int = 0
    epoch: int = 0
    lead_account: str | None = None
    """That of the lead, or of the last one."""
    successor: str | None = None
    reserved_until: float = 0.0
    asleep_until: float = 0.0
    lost_leads: int = 0
    """Since a lead last got anything done."""
    is_reminded: bool = False

    mail: defaultdict[str, list[Letter]] = field(default_factory=lambda: defaultdict(list))
    asks: dict[str, OpenAsk] = field(default_factory=dict)
    asks_made: int = 0
    escalations: dict[str, Escalation] = field(default_factory=dict)
    decisions: list[str] = field(default_factory=list)
    published: list[Published] = field(default_factory=list)
    calls: dict[str, str | None] = field(default_factory=dict)
    """The tool calls that are in the journal, with the output of those that published."""
    is_finished: bool = False

    @property
    def lead(self) -> Member | None:
        return self.members.get(LEAD)

    @property
    def lanes(self) -> dict[str, Member]:
        """Those that still have a worktree."""
        members = self.members.items()
        return {who: one for who, one in members if who != LEAD and not self.tasks[who].is_cleared}

    @property
    def is_whole(self) -> bool:
        return len(self.landed) == len(self.tasks)

    @property
    def open_escalations(self) -> list[Escalation]:
        return [escalation for escalation in self.escalations.values() if escalation.is_open]

    def at(self, *stages: Stage) -> list[str]:
        return [id for id, progress in self.tasks.items() if progress.stage in stages]

    def repo_of(self, task: str) -> str:
        return self.contract.terms_of(task).repo

    def repo_for(self, act: Publish) -> str:
        return act.repo or self.contract.own.repo

    def is_across(self, one: str, other: str) -> bool:
        """They are lanes in two repositories."""
        return LEAD not in (one, other) and self.repo_of(one) != self.repo_of(other)

    def may_merge(self, task: str) -> bool:
        return "merge" in self.contract.terms_of(task).allow

    def is_in_turn(self, who: str) -> bool:
        return who in self.members and self.members[who].turn is not None

    def awaits_reply(self, who: str) -> bool:
        return any(ask.asker == who and ask.blocks for ask in self.asks.values())

    def awaits_operator(self, who: str) -> bool:
        """For a question about the plan as a whole, which parks no task."""
        return any(one.by == who and not one.act.task for one in self.open_escalations)

    def has_mail(self, who: str) -> bool:
        """Of a sort that is worth a turn."""
        sorts = {letter.sort for letter in self.mail.get(who, ())} - {Sort.REPORT}
        is_at_work = who == LEAD or self.tasks[who].stage is Stage.WORKING
        return bool(sorts) if is_at_work else Sort.ASK in sorts

    def is_idle(self, who: str) -> bool:
        """It has heard all that there is, and has ended its turn."""
        member = self.members.get(who)
        return bool(member and member.is_briefed and not member.turn and not self.has_mail(who))

    def succession(self) -> list[str]:
        """The accounts on which the next lead may start, the deputy's first."""
        lanes = sorted(
            self.lanes,
            key=lambda task: (
                self.contract.tasks[task].is_remote,
                self.repo_of(task) != self.contract.own.repo,
            ),
        )
        accounts = [self.successor, *(self.members[lane].account for lane in lanes)]
        names = dict.fromkeys((*accounts, *self.contract.own.pool))
        return [name for name in names if name and name != self.lead_account]
