"""What passes from one attempt at a child to the next."""

from enum import StrEnum

import msgspec

from volery.records.base import Json, Record

PACKET_SCHEMA = "https://deepworkplan.com/schema/dwp-handoff/v1.json"


class Reason(StrEnum):
    CAPACITY_CRITICAL = "capacity_critical"
    CAPACITY_LOW = "capacity_low"
    CONTEXT_PRESSURE = "context_pressure"
    USAGE_LIMIT = "usage_limit"
    LEAD_HANDOVER = "lead_handover"


class Intent(msgspec.Struct, kw_only=True):
    """What only the attempt itself can say."""

    done: list[str] = []
    verified: list[str] = []
    not_verified: list[str] = []
    next: list[str] = []
    open_asks: list[str] = []
    decisions: list[str] = []


class Heading(msgspec.Struct, kw_only=True):
    """Which work a packet belongs to."""

    plan: str
    contract_id: str | None = None
    task: str
    step: str = ""
    lead: str | None = None
    epoch: int | None = None
    lanes: list[Json] = []


class Author(msgspec.Struct):
    agent: str
    vendor: str
    profile: str
    """Its account."""
    capacity: str


class Packet(Intent, kw_only=True, forbid_unknown_fields=True):
    """In the public dwp-handoff/v1 schema, hence its snake case. It is data, and grants nothing."""

    schema: str = PACKET_SCHEMA
    written_at: str
    plan: str
    contract_id: str | None
    task: str
    step: str
    reason: Reason
    repo: str
    checkout: str
    branch: str
    head: str
    pushed: bool
    dirty: list[str]
    lanes: list[Json]
    lead: str | None
    epoch: int | None
    author: Author = msgspec.field(name="from")


class Acceptance(msgspec.Struct):
    packet: str
    sha256: str
    accepted_at: str
    by: Author


class Checkout(Record):
    """How a working tree stands. Outside git, all is empty."""

    root: str = ""
    repo: str = ""
    branch: str = ""
    head: str = ""
    pushed: bool = False
    dirty: dict[str, str] = {}
    """The digest of each uncommitted path."""


class Handoff(Record):
    """How far an attempt has got with leaving. Each stage is stored before the next begins."""

    reason: Reason
    asked_at: int | None = None
    """The step that asked for its intent. None if it cannot be asked."""
    packet: str | None = None
    """The file's path. From here on there is no way back."""
    sha256: str | None = None
    checkout: Checkout | None = None
    intent: Intent | None = None
    refusals: list[str] = []
    """What was wrong with each earlier packet."""
    accepted_by: str | None = None
