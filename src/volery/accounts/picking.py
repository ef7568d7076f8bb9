"""Which account gets the work. These decisions touch no state."""

import math
from collections.abc import Collection, Iterable, Sequence

import msgspec

from volery.records.capacity import Refusal, Standing


class Wish(msgspec.Struct, frozen=True):
    among: Collection[str] = ()
    """A narrower pool. Empty for the whole."""
    exclude: Collection[str] = ()
    """Accounts that are out of the question, unless the work can use no other."""
    prefer: Sequence[str] = ()
    """Accounts to try first, in this order."""
    shun: str | None = None
    """An account to try last."""
    shun_vendors: Collection[str] = ()
    """Vendors to try last."""


def ranked(standings: Iterable[Standing], wish: Wish) -> list[Standing]:
    """The best first. No wish puts an account that is running out before one that is not."""

    def rank(standing: Standing) -> tuple[float, ...]:
        name = standing.name
        return (
            standing.is_pressed,
            name == wish.shun,
            wish.prefer.index(name) if name in wish.prefer else math.inf,
            standing.vendor in wish.shun_vendors,
            standing.headroom_pct is None,
            -(standing.headroom_pct or 0) / (standing.leases + 1),
            standing.resets_at or math.inf,
            standing.leases,
        )

    return sorted(standings, key=rank)


def barred_by(refusals: Iterable[Refusal], name: str, vendor: str, now: float) -> Refusal | None:
    """A task that a vendor has refused does not get past that limit on a sibling account."""
    siblings = (r for r in refusals if r.vendor == vendor and r.account != name)
    return next((refusal for refusal in siblings if refusal.holds(now)), None)
