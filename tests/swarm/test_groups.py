from functools import partial

from volery.config.agents import SwarmLimits
from volery.swarm.groups import Group


def knock(names, **limits):
    """A call named "!" is refused, and so takes no room."""
    group, entered = Group("g", SwarmLimits(True, **limits), 0), []

    def enter(name):
        entered.append(name)
        group.live += name != "!"
        group.total += name != "!"

    group.drains_at_total = True
    for name in names:
        group.when_roomy(partial(enter, name))
    return group, lambda: "".join(entered)


def test_calls_enter_in_order_as_children_leave():
    group, entered = knock("ab!cd", max_children_per_group=2)
    assert entered() == "ab"
    group.leave()
    assert entered() == "ab!c"


def test_at_the_total_cap_the_next_call_waits_until_none_is_live():
    group, entered = knock("ab!", max_total_per_group=2)
    group.leave()
    assert entered() == "ab"
    group.leave()
    assert entered() == "ab!"


def test_a_halt_lets_nobody_wait():
    group, entered = knock("abc", max_children_per_group=1)
    group.halt()
    assert entered() == "abc"
