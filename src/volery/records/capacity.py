"""What is left of an account, and who is using it."""

from enum import StrEnum
from typing import Literal

from volery.records.base import FrozenRecord, Record
from volery.records.messages import Usage


class Window(FrozenRecord, frozen=True):
    name: str
    """The vendor's own, such as `five_hour`."""
    used_pct: float
    resets_at: float | None = None
    """Seconds since the epoch."""


class Reading(FrozenRecord, frozen=True):
    windows: tuple[Window, ...] = ()
    """Empty where the vendor gave no figures, which means unknown and not free."""
    refused: bool = False
    """A request was turned down for a usage limit."""
    warning: bool = False
    """The vendor says that a limit is near."""


class Meter(FrozenRecord, frozen=True):
    """What was spent in the period that ends at `resets_at`."""

    resets_at: float
    usage: Usage = Usage()


class Tally(Record):
    """All that is known of an account, shared by every process."""

    meters: dict[str, Meter] = {}
    """By period."""
    reading: Reading | None = None
    read_at: float = 0.0


class Verdict(StrEnum):
    OK = "ok"
    LOW = "low"
    CRITICAL = "critical"
    UNKNOWN = "unknown"


class Standing(Record, omit_defaults=False):
    """One account, now. `volery accounts --json` lists these."""

    name: str
    vendor: str
    verdict: Verdict = Verdict.UNKNOWN
    headroom_pct: float | None = None
    binding_window: str | None = None
    resets_at: float | None = None
    source: Literal["vendor", "metered", "cap"] | None = None
    leases: int = 0
    warning: bool = False

    @property
    def is_pressed(self) -> bool:
        """Work should move off it, if there is anywhere better."""
        return self.verdict is Verdict.CRITICAL or (self.warning and self.headroom_pct is None)

    def __str__(self) -> str:
        free = "" if self.headroom_pct is None else f" {self.headroom_pct:.0f}%"
        return f"capacity={self.verdict}{free} @{self.name}"


class Refusal(FrozenRecord, frozen=True):
    """An account turned a request down for its usage limit."""

    account: str
    vendor: str
    message: str
    resets_at: float | None = None

    def holds(self, now: float) -> bool:
        return self.resets_at is None or now < self.resets_at


class Lease(FrozenRecord, frozen=True):
    account: str
    holder: str
    exclusive: bool = False
    """No other lease of the account is exclusive while this one lasts."""
    count: int = 1
    """A swarm keeps the shared leases of all its children as one."""
    lock: str | None = None
    """It ends when this file is no longer locked."""
    expires_at: float | None = None
