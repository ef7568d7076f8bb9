"""A child, from the request for it to its one result."""

from enum import StrEnum
from typing import Annotated, Literal

import msgspec

from volery.records.base import Json, Record
from volery.records.capacity import Refusal
from volery.records.handoffs import Handoff
from volery.records.messages import FastMode, Message, Thinking, Usage

MAX_PROMPT_CHARACTERS = 16_000_000


class Options(Record, forbid_unknown_fields=True, kw_only=True):
    """What a caller may say of a child, beside its prompt."""

    label: str | None = None
    phase: str | None = None
    agent_id: str | None = None
    model: str | None = None
    thinking: Thinking | None = None
    fast_mode: FastMode | None = None
    schema: dict[str, Json] | bool | None = None
    timeout_seconds: Annotated[float, msgspec.Meta(gt=0, le=1e9)] | None = None
    tools: tuple[str, ...] | None = None
    key: str | int | None = None
    isolation: Literal["worktree"] | None = None
    branch: str | None = None
    base: str | None = None
    placement: str | None = None


class Task(Options, kw_only=True):
    """What was asked. What it leaves unset comes from the settings when the child runs."""

    prompt: str = ""
    instructions: str | None = None
    workspace: str | None = None
    """Where it works, if that is not the swarm's workspace."""


class Session(Record):
    key: str
    parent_key: str | None
    depth: int
    traits: Task
    """What its own turns start from, and what its children inherit."""
    closed: bool = False


class Kind(StrEnum):
    COLLECTOR = "collector"  # its result waits to be collected
    ANNOUNCING = "announcing"  # its result goes to its parent's next turn
    PARENT = "parent"  # a turn of the operator's own session


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    KILLED = "killed"
    TIMEOUT = "timeout"

    @property
    def ended(self) -> bool:
        return self not in ("queued", "running")


class Outcome(Record):
    status: Status
    result: str = ""
    """The text of the last reply."""
    structured: Json = msgspec.UNSET
    """Unset rather than None without a schema, since a schema may allow null."""
    error: str | None = None
    schema_error: str | None = None

    @property
    def value(self) -> Json:
        return self.result if self.structured is msgspec.UNSET else self.structured


class Child(Record):
    run_id: str
    number: int
    origin: str
    """Names the call that spawned it, so that the same call finds it again after a crash."""
    group_id: str
    session_key: str
    parent_key: str
    fingerprint: str
    """A hash of all that could change the answer, but for the model."""
    model: str
    kind: Kind = Kind.COLLECTOR
    label: str | None = None
    phase: str | None = None
    status: Status = Status.QUEUED
    outcome: Outcome | None = None
    usage: Usage = Usage()
    attempts: int = 0
    elapsed: float = 0.0
    """Seconds counted against its time limit."""
    started_at: float | None = None
    ended_at: float | None = None
    end_order: int | None = None
    denials: dict[str, int] = {}
    files: dict[str, str] = {}
    """The digest of each file that it read or wrote."""
    branch: str | None = None
    """Holds the changes that it made in a worktree."""
    matched: int | None = None
    """The child of the reused swarm that answered the same call."""
    reused: bool = False
    first_ended_at: float | None = None
    """If reused: when it ended in the swarm that paid for it."""
    account: str | None = None
    """The one that its latest attempt is on."""
    ordered_model: str | None = None
    """The model that the call asked for, if the pool has moved it to another."""
    refusals: tuple[Refusal, ...] = ()
    """Each keeps it off that vendor's other accounts."""

    @property
    def is_sole_turn(self) -> bool:
        """Its session was made for it alone, and is named after it."""
        return self.session_key.endswith(self.run_id)


class Attempt(Record):
    number: int
    model: str
    started_at: float
    account: str = ""
    vendor: str = ""
    prompt: str | None = None
    """A successor's first message: the task and the packet."""
    earlier_turns: int = 0
    """What its predecessors used of the turn limit."""
    footprints: frozenset[str] = frozenset()
    """A digest of each tool call that its predecessors made, with its result."""
    idle_handoffs: int = 0
    """How many attempts in a row before it got nowhere."""
    handoff: Handoff | None = None


class Step(Record):
    """A piece of a transcript that is stored as one."""

    messages: tuple[Message, ...] = ()
    usage: Usage | None = None
    window: int | None = None
    """The context window of the model whose reply this is."""


def swarm_of(run_id: str) -> str:
    return run_id.rpartition(".")[0]
