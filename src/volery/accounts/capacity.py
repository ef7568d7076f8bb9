"""From what is known of an account to its verdict. These decisions touch no state."""

import math
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple, get_args

import msgspec

from volery.accounts.directory import Account
from volery.config.accounts import Period
from volery.records.capacity import Meter, Standing, Tally, Verdict
from volery.records.errors import UsageError
from volery.records.messages import Usage

FRESH_SECONDS = 300
PERIODS: tuple[Period, ...] = get_args(Period)


class Thresholds(msgspec.Struct, frozen=True):
    low: float = 25
    critical: float = 10

    def verdict(self, free: float) -> Verdict:
        if free <= self.critical:
            return Verdict.CRITICAL
        return Verdict.LOW if free <= self.low else Verdict.OK


class Share(NamedTuple):
    """The free part of one window."""

    free: float
    window: str | None
    resets_at: float | None
    source: Literal["vendor", "metered", "cap"]


def thresholds_from(environ: Mapping[str, str]) -> Thresholds:
    variables = {name: f"VOLERY_CAPACITY_{name.upper()}" for name in ("low", "critical")}
    given = {name: v for name, v in variables.items() if environ.get(v, "").strip()}
    return Thresholds(**{name: _percentage(environ[v], v) for name, v in given.items()})


def caps_from(environ: Mapping[str, str]) -> dict[str, float]:
    """By account, in lower case."""
    caps: dict[str, float] = {}
    for entry in filter(str.strip, environ.get("VOLERY_CAPACITY_CAP", "").split(",")):
        name, _, value = entry.rpartition("=")
        if not (name := name.strip().removeprefix("@").casefold()):
            raise UsageError(f"VOLERY_CAPACITY_CAP holds {entry!r}. Write it as @work1=8,@cx=20.")
        caps[name] = min(_percentage(value, "VOLERY_CAPACITY_CAP"), caps.get(name, 100))
    return caps


def standing_of(
    account: Account, tally: Tally, cap: float | None, thresholds: Thresholds, now: float
) -> Standing:
    shares = [*metered(account, tally, now), *_reported(tally, thresholds, now)]
    # Of two windows that are as tight, the one that resets last binds.
    tightest = min(shares, key=lambda s: (s.free, -(s.resets_at or math.inf)), default=None)
    if cap is not None and (
        cap < tightest.free if tightest else thresholds.verdict(cap) is not Verdict.OK
    ):
        tightest = Share(cap, None, None, "cap")
    standing = Standing(account.name, account.vendor)
    if tightest:
        free, standing.binding_window, standing.resets_at, standing.source = tightest
        standing.verdict, standing.headroom_pct = thresholds.verdict(free), round(free, 2)
    if tally.reading and now - tally.read_at <= FRESH_SECONDS:
        standing.warning = tally.reading.warning and not tally.reading.windows
    return standing


def metered(account: Account, tally: Tally, now: float) -> Iterator[Share]:
    for limit in account.limits:
        meter = _current(tally, limit.per, now)
        used = max(
            meter.usage.tokens * 100 / (limit.tokens or math.inf),
            (meter.usage.cost_usd or 0) * 100 / (limit.usd or math.inf),
        )
        yield Share(max(0, 100 - used), limit.per, meter.resets_at, "metered")


def charged(tally: Tally, usage: Usage, now: float) -> Tally:
    """In every period, so that a limit that is declared later counts what came before."""
    before = {period: _current(tally, period, now) for period in PERIODS}
    meters: dict[str, Meter] = {p: Meter(m.resets_at, m.usage + usage) for p, m in before.items()}
    return Tally(meters, tally.reading, tally.read_at)


def end_of(period: Period, now: float) -> float:
    """Periods follow the calendar in UTC, and weeks begin on Monday."""
    hour = datetime.fromtimestamp(now, UTC).replace(minute=0, second=0, microsecond=0)
    day = hour.replace(hour=0)
    ends = {
        "hour": hour + timedelta(hours=1),
        "day": day + timedelta(days=1),
        "week": day + timedelta(days=7 - day.weekday()),
        "month": (day.replace(day=28) + timedelta(days=4)).replace(day=1),
    }
    return ends[period].timestamp()


def _current(tally: Tally, period: Period, now: float) -> Meter:
    meter = tally.meters.get(period)
    return meter if meter and now < meter.resets_at else Meter(end_of(period, now))


def _reported(tally: Tally, thresholds: Thresholds, now: float) -> Iterator[Share]:
    if not (reading := tally.reading):
        return
    is_fresh = now - tally.read_at <= FRESH_SECONDS
    for window in reading.windows:
        has_reset = window.resets_at is not None and window.resets_at <= now
        free = 100 if has_reset else min(max(100 - window.used_pct, 0), 100)
        # An old reading proves no room, but a window only fills until it resets.
        if is_fresh or (window.resets_at and not has_reset and free <= thresholds.critical):
            yield Share(free, window.name, None if has_reset else window.resets_at, "vendor")


def _percentage(text: str, variable: str) -> float:
    try:
        if 0 <= (value := float(text.strip().removesuffix("%"))) <= 100:
            return value
    except ValueError:
        pass
    raise UsageError(f"{variable} needs a percentage from 0 to 100, and holds {text!r}.")
