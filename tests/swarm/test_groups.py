import asyncio
from functools import partial

import pytest

from volery.config.agents import SwarmLimits
from volery.records.errors import Refused
from volery.swarm.groups import Group


class Door:
    def __init__(self, room):
        self.group = Group("g", SwarmLimits(True, max_children_per_group=room), 0)
        self.entered, self.calls = [], {}

    async def knock(self, names):
        for name in names:
            self.calls[name] = asyncio.create_task(
                self.group.when_roomy(partial(self._enter, name))
            )
        await asyncio.sleep(0)

    async def inside(self):
        for _ in range(10):
            await asyncio.sleep(0)
        return "".join(self.entered)

    def _enter(self, name):
        if name == "!":
            raise Refused("No.")
        self.group.live += 1
        self.entered.append(name)


async def test_a_newcomer_does_not_overtake_one_who_was_woken():
    door = Door(2)
    await door.knock("abcd")
    late = asyncio.create_task(door.group.when_roomy(lambda: door.entered.append("e")))
    door.group.leave()
    assert (await door.inside(), door.group.waiting) == ("abc", 2)
    door.group.leave()
    door.group.leave()
    await late
    assert await door.inside() == "abcde"


@pytest.mark.parametrize("was_woken", [False, True])
async def test_room_passes_over_a_call_that_is_cancelled_or_refused(was_woken):
    door = Door(1)
    await door.knock("ab!cd")
    steps = [door.calls["b"].cancel, door.group.leave]
    for step in reversed(steps) if was_woken else steps:
        step()
    assert (await door.inside(), door.group.waiting) == ("ac", 1)
    assert isinstance(door.calls["!"].exception(), Refused)


async def test_one_whose_room_was_taken_keeps_its_place():
    door = Door(1)
    await door.knock("abc")
    door.group.leave()
    door.group.live += 1
    assert await door.inside() == "a"
    door.group.leave()
    assert await door.inside() == "ab"


async def test_a_halt_lets_nobody_wait():
    door = Door(1)
    await door.knock("abc")
    door.group.halt()
    await door.knock("d")
    assert await door.inside() == "abcd"
