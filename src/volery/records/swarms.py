"""A swarm as a whole: what it was granted, and how it stands."""

from enum import StrEnum

import msgspec

from volery.records.base import Json, Record
from volery.records.children import Status
from volery.records.messages import Usage

PLAN_GRANTS = ("merge", "push", "tag", "pr", "release")
"""The words of `--allow` that mean something only to a plan."""


class SwarmKind(StrEnum):
    SCRIPT = "script"
    ASK = "ask"
    MCP = "mcp"
    LIBRARY = "library"
    PLAN = "plan"


class SwarmStatus(StrEnum):
    RUNNING = "running"
    INTERRUPTED = "interrupted"  # stored as running, and no process owns it
    PAUSED = "paused"
    DONE = "done"
    FAILED = "failed"
    STOPPED = "stopped"

    @property
    def finished(self) -> bool:
        return self in (SwarmStatus.DONE, SwarmStatus.FAILED, SwarmStatus.STOPPED)


class Halt(Record):
    """Why a swarm no longer runs."""

    status: SwarmStatus
    reason: str | None = None
    remedy: str | None = None
    """The flags that let a resume get further, such as `--max-total 400`."""
    resumable: bool = False
    """It failed on a limit, and kept its place."""

    @property
    def is_final(self) -> bool:
        return self.status.finished and not self.resumable


class Grant(Record, kw_only=True):
    """The operator's flags. A resume remembers them, and changes only those that it sets."""

    workspace: str | None = None
    config: str | None = None
    model: str | None = None
    pool: tuple[str, ...] | None = None
    wait_for_reset: float | None = None
    """The most seconds to sleep until an account has room again."""
    allow: tuple[str, ...] | None = None
    max_concurrent: int | None = None
    max_total: int | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    opted_in: bool | None = None
    """False where swarms and scripts stay off until the settings turn them on."""


class Delivery(Record):
    """What the operator wants done with the value."""

    out: str | None = None
    rows_tried: int | None = None
    rows_in_all: int | None = None


class Header(Record, kw_only=True):
    id: str
    kind: SwarmKind
    name: str
    """The script's path, or the start of the prompt."""
    grant: Grant
    created_at: float
    halt: Halt | None = None
    halted_at: float | None = None
    paused_seconds: float = 0.0
    reuse: str | None = None
    delivery: Delivery = msgspec.field(default_factory=Delivery)
    config_was_flag: bool = False
    """`--config` named the settings. Otherwise a resume follows its own VOLERY_CONFIG, if set."""
    served: bool = False
    """A server owns it, and so a server resumes it unasked."""

    @property
    def status(self) -> SwarmStatus:
        return self.halt.status if self.halt else SwarmStatus.RUNNING

    @property
    def is_final(self) -> bool:
        return bool(self.halt and self.halt.is_final)


class Failure(Record, omit_defaults=False):
    run_id: str
    label: str | None
    status: Status
    error: str | None


class Summary(Record, omit_defaults=False, kw_only=True):
    """What `--json` prints."""

    id: str
    status: SwarmStatus
    value: Json = None
    error: str | None
    counts: dict[Status, int]
    failures: list[Failure]
    denials: dict[str, int]
    usage: Usage
    kind: SwarmKind
    name: str
    created_at: float
    halted_at: float | None
    reused: int
    branches: list[str]
