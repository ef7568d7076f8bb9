"""A swarm's append-only log. Everything that a person watches is a view of it."""

from typing import TypeAlias

import msgspec

from volery.records.base import Record
from volery.records.capacity import Verdict
from volery.records.children import Kind, Status
from volery.records.handoffs import Reason
from volery.records.messages import Usage
from volery.records.swarms import SwarmStatus

LONGEST_NOTE = 10_000
"""Characters of a phase's title or a line of the log."""


class Happening(Record, tag=str.lower, kw_only=True):
    at: float = 0.0


class Expected(Happening):
    """How many children a script has asked for so far, with those that wait at the live cap."""

    group_id: str
    total: int


class Spawned(Happening):
    run_id: str
    group_id: str
    session_key: str
    parent_key: str
    kind: Kind = Kind.COLLECTOR
    label: str | None = None
    phase: str | None = None


class Started(Happening):
    run_id: str
    model: str


class Parked(Happening):
    run_id: str


class Spent(Happening):
    run_id: str
    usage: Usage


class Ended(Happening):
    run_id: str
    status: Status
    error: str | None = None
    reused: bool = False


class Phase(Happening):
    group_id: str
    title: str


class Logged(Happening):
    group_id: str
    text: str
    level: str | None = None
    """Set for the console, and unset for the narrator line."""


class Notice(Happening):
    """Volery's own word to the operator."""

    text: str


class Changed(Happening):
    status: SwarmStatus
    reason: str | None = None


class Measured(Happening):
    """An account's verdict has changed."""

    account: str
    verdict: Verdict
    headroom_pct: float | None = None


class HandedOff(Happening):
    run_id: str
    attempt: int
    """The successor's number."""
    reason: Reason
    source: str
    target: str
    packet: str


class Sleeping(Happening):
    """Children wait for an account to reset."""

    until: float
    reason: str


class Escalated(Happening):
    """Something that only the operator can settle."""

    id: str
    """Unique in its swarm. A channel posts each id once."""
    text: str


class Downloading(Happening):
    """The files of an embedded model, in bytes. The last one has `done == total`."""

    model: str
    done: int
    total: int


class Journaled(Happening):
    """An entry of a plan's journal. Only `volery.plans` reads it."""

    entry: msgspec.Raw


_OfChild: TypeAlias = Spawned | Started | Parked | Spent | HandedOff | Ended
_OfGroup: TypeAlias = Expected | Phase | Logged
_OfSwarm: TypeAlias = Notice | Changed | Measured | Sleeping | Downloading | Escalated | Journaled
Event: TypeAlias = _OfChild | _OfGroup | _OfSwarm
