"""What a vendor says is left of an account."""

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
