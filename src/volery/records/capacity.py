"""What is left of an account, and who is using it."""

from enum import StrEnum
from typing import Literal

from volery.records.base import Record


class Window(Record, frozen=True):
    name: str
    """The vendor's own, such as `five_hour`."""
    used_pct: float
    resets_at: float | None = None
    """Seconds since the epoch."""


class Reading(Record, frozen=True):
    windows: tuple[Window, ...] = ()
    """Empty where the vendor gave no figures, which means unknown and not free."""
    refused: bool = False
    """A request was turned down for a usage limit."""
    warning: bool = False
    """The vendor says that a limit is near."""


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


class Refusal(Record, frozen=True):
    """An account turned a request down for its usage limit."""

    account: str
    vendor: str
    message: str
    resets_at: float | None = None

    def holds(self, now: float) -> bool:
        return self.resets_at is None or now < self.resets_at


class Lease(Record, frozen=True, omit_defaults=False):
    account: str
    holder: str
    exclusive: bool = False
    """No other lease of the account is exclusive while this one lasts."""
    expires_at: float | None = None
