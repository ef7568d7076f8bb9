"""Who may run now: a slot of the child's group, and then a place in the process-wide lane."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from volery.config.agents import SwarmLimits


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
        self.door: deque[Callable[[], None]] = deque()
        """The calls that wait at the live cap."""
        self._halted = False

    def when_roomy(self, enter: Callable[[], None]) -> None:
        """Call `enter` once there is room, after those that came before."""
        self.door.append(enter)
        self._let_in()

    def leave(self) -> None:
        self.live -= 1
        self._let_in()

    def halt(self) -> None:
        """No child will leave now, so nobody should wait for one to."""
        self._halted = True
        self._let_in()

    def _let_in(self) -> None:
        while self.door and (self._halted or self._has_room()):
            self.door.popleft()()

    def _has_room(self) -> bool:
        is_draining = self.drains_at_total and self.total >= self.limits.max_total_per_group
        return self.live < (1 if is_draining else self.limits.max_children_per_group)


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
