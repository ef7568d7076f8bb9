"""How many children a worker takes at once."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from temporalio import worker


class Slots(worker.CustomSlotSupplier):
    def __init__(self, count: int) -> None:
        self._free, self._freed = count, asyncio.Event()
        self._loop = asyncio.get_running_loop()

    @contextmanager
    def vacated(self) -> Iterator[None]:
        """Whoever waits on other children gives them room, and comes back even if there is none."""
        self._give_back()
        try:
            yield
        finally:
            self._free -= 1

    async def reserve_slot(self, ctx: worker.SlotReserveContext) -> worker.SlotPermit:
        while self._free <= 0:
            self._freed.clear()
            await self._freed.wait()
        self._free -= 1
        return worker.SlotPermit()

    def try_reserve_slot(self, ctx: worker.SlotReserveContext) -> None:
        return None

    def mark_slot_used(self, ctx: worker.SlotMarkUsedContext) -> None:
        pass

    def release_slot(self, ctx: worker.SlotReleaseContext) -> None:
        self._loop.call_soon_threadsafe(self._give_back)

    def _give_back(self) -> None:
        self._free += 1
        self._freed.set()
