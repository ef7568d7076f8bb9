import random
from datetime import datetime

import pytest

from volery.accounts.capacity import (
    Thresholds,
    caps_from,
    charged,
    end_of,
    standing_of,
    thresholds_from,
)
from volery.accounts.directory import Account
from volery.accounts.picking import Wish, ranked
from volery.config.accounts import Limit
from volery.records.capacity import Reading, Standing, Tally, Verdict, Window
from volery.records.errors import UsageError
from volery.records.messages import Usage


def at(text):
    return datetime.fromisoformat(f"{text}Z").timestamp()


NOW = at("2028-02-28T10:30:00")


def standing(*windows, age=0, cap=None, warning=False):
    tally = Tally(reading=Reading(windows, warning=warning), read_at=NOW - age)
    return standing_of(Account("a", "x", "x/m", "@a"), tally, cap, Thresholds(), NOW)


@pytest.mark.parametrize(
    ("used", "verdict"), [(74, "ok"), (75, "low"), (89, "low"), (90, "critical"), (140, "critical")]
)
def test_the_tightest_window_gives_the_verdict(used, verdict):
    found = standing(Window("short", 1, NOW + 5), Window("long", used, NOW + 9))
    assert (found.verdict, found.binding_window, found.resets_at) == (verdict, "long", NOW + 9)


def test_a_window_past_its_reset_is_free_again():
    assert standing(Window("w", 100, NOW - 1)).headroom_pct == 100


def test_an_old_reading_is_unknown_unless_it_is_critical_until_later():
    assert standing(Window("w", 5, NOW + 9), age=300).verdict == "ok"
    assert standing(Window("w", 5, NOW + 9), age=301).verdict == "unknown"
    assert standing(Window("w", 95), age=301).verdict == "unknown"
    assert standing(Window("w", 95, NOW + 9), age=301).verdict == "critical"


def test_a_warning_moves_work_only_where_there_are_no_figures():
    assert (standing(warning=True).verdict, standing(warning=True).is_pressed) == ("unknown", True)
    assert not standing(Window("w", 60), warning=True).is_pressed


def test_a_cap_never_raises_a_reading():
    chance = random.Random(7)
    for _ in range(500):
        used, cap = chance.randint(0, 100), chance.randint(0, 100)
        assert standing(Window("w", used), cap=cap).headroom_pct == min(100 - used, cap)
    verdicts = [standing(cap=cap).verdict for cap in (100, 26, 25, 10)]
    assert verdicts == ["unknown", "unknown", "low", "critical"]


def test_each_limit_counts_its_own_period():
    limits = (Limit("hour", tokens=100), Limit("day", usd=4))
    account, tally = Account("a", "x", "x/m", "@a", limits=limits), Tally()
    tally = charged(tally, Usage(50, 10, 1.0), NOW)
    later = [standing_of(account, tally, None, Thresholds(), NOW + h * 3600) for h in (0, 1, 24)]
    assert [one.headroom_pct for one in later] == [40, 75, 100]


def test_periods_follow_the_calendar():
    ends = {"hour": "02-28T11", "day": "02-29T00", "week": "03-06T00", "month": "03-01T00"}
    for period, end in ends.items():
        assert end_of(period, NOW) == at(f"2028-{end}:00:00")


def test_the_variables():
    assert caps_from({"VOLERY_CAPACITY_CAP": " @Work1=8, cx=20%,"}) == {"work1": 8, "cx": 20}
    assert thresholds_from({"VOLERY_CAPACITY_CRITICAL": "30"}).verdict(28) == "critical"
    for bad in ("8", "@a=", "@a=101", "@a=nan"):
        with pytest.raises(UsageError, match="VOLERY_CAPACITY_CAP"):
            caps_from({"VOLERY_CAPACITY_CAP": bad})


def test_pick_ranks_by_shared_headroom_then_reset_with_unknown_last():
    standings = [
        Standing("critical", "x", Verdict.CRITICAL, 9),
        Standing("unknown", "y"),
        Standing("crowded", "x", Verdict.OK, 90, leases=2),
        Standing("late", "x", Verdict.OK, 40, resets_at=9),
        Standing("soon", "x", Verdict.OK, 40, resets_at=5),
    ]

    def order(**wish):
        return [one.name for one in ranked(standings, Wish(**wish))]

    assert order() == ["soon", "late", "crowded", "unknown", "critical"]
    assert order(shun_vendors=["x"])[0] == "unknown"
    assert order(prefer=["critical", "crowded"])[0] == "crowded"
