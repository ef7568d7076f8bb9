"""Who may run now: a slot of the child's group, and then a place in the process-wide lane."""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

from volery.config.agents import SwarmLimits

T = TypeVar("T")


class Group:
    def __init__(self, id: str, limits: SwarmLimits, total: int) -> None:
        self.id = id
        self.limits = limits
        self.total = total
        """Collectors spawned in its life."""
        self.live = 0
        self.slots = asyncio.Semaphore(limits.max_concurrent)
        self.drains_at_total = False
        """At the total cap, calls wait until no child is live, and then pause the swarm."""
        self._door: deque[asyncio.Future[None]] = deque()
        self._beckoned = 0
        self._halted = False

    @property
    def waiting(self) -> int:
        """Calls that wait at the live cap."""
        return len(self._door) + self._beckoned

    def halt(self) -> None:
        """No child will leave now, so nobody should wait for one to."""
        self._halted = True
        self._beckon()

    def leave(self) -> None:
        self.live -= 1
        self._beckon()

    async def when_roomy(self, spawn: Callable[[], T]) -> T:
        """Call `spawn` once there is room, after those who came before."""
        try:
            if self.waiting:
                await self._wait(self._door.append)
            while self._room() <= 0:
                await self._wait(self._door.appendleft)
            return spawn()
        finally:
            self._beckon()

    async def _wait(self, join: Callable[[asyncio.Future[None]], None]) -> None:
        join(turn := asyncio.get_running_loop().create_future())
        try:
            await turn
        finally:
            self._beckoned -= turn.done() and not turn.cancelled()

    def _room(self) -> float:
        if self._halted:
            return math.inf
        is_draining = self.drains_at_total and self.total >= self.limits.max_total_per_group
        return (1 if is_draining else self.limits.max_children_per_group) - self.live

    def _beckon(self) -> None:
        while self._door and self._beckoned < self._room():
            if not (turn := self._door.popleft()).done():
                self._beckoned += 1
                turn.set_result(None)


class Lane:
    """Caps the running children of a process. Groups that wait take turns."""

    def __init__(self, width: int) -> None:
        self._free = width
        self._waiting: dict[Group, deque[asyncio.Future[None]]] = {}

    async def enter(self, group: Group) -> None:
        if self._free:
            self._free -= 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(group, deque()).append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.leave()
            raise

    def leave(self) -> None:
        while self._waiting:
            group = next(iter(self._waiting))
            queue = self._waiting.pop(group)
            turn = queue.popleft()
            if queue:
                self._waiting[group] = queue  # to the back of the round
            if not turn.cancelled():
                turn.set_result(None)
                return
        self._free += 1


class Seat:
    """One child's hold on both. It needs no slot where no group cap applies to it."""

    def __init__(self, group: Group, lane: Lane, *, needs_slot: bool) -> None:
        self._group, self._lane, self._needs_slot = group, lane, needs_slot
        self._has_slot = self._in_lane = False

    async def take(self) -> None:
        if self._needs_slot:
            self._has_slot = await self._group.slots.acquire()
        await self._lane.enter(self._group)
        self._in_lane = True

    def leave(self) -> None:
        if self._in_lane:
            self._lane.leave()
        if self._has_slot:
            self._group.slots.release()
        self._has_slot = self._in_lane = False

    @asynccontextmanager
    async def vacated(self) -> AsyncIterator[None]:
        """Whoever waits on other children gives them room to run."""
        self.leave()
        yield
        await self.take()
