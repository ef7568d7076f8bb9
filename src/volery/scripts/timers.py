"""A script's timers. Each is put on record, so that `--reuse` knows when it rang."""

import asyncio
import heapq
import math
import time

from volery.records.effects import TIMER, EffectRecord, ToolOutcome
from volery.records.scripts import OpenCall
from volery.swarm.reuse import Reuse
from volery.swarm.swarm import Swarm


class Timers:
    def __init__(self, swarm: Swarm, reuse: Reuse | None) -> None:
        self._swarm, self._reuse = swarm, reuse
        self._awaited: set[int] = set()
        """The ranks of running timers that rang in the reused swarm."""
        self._heap: list[int] = []

    @property
    def first_rank(self) -> float:
        """Reused results that came after this have a timer to wait for."""
        while self._heap and self._heap[0] not in self._awaited:
            heapq.heappop(self._heap)
        return self._heap[0] if self._heap else math.inf

    def leave_old_path(self) -> None:
        """The timers that run now hold nothing up any more."""
        self._awaited.clear()

    async def wait(self, key: str, ms: float, call: OpenCall) -> int | None:
        """Never rings early. Returns its rank among the reused results, if it has one."""
        store, reuse = self._swarm.store, self._reuse
        timer = (call.is_resumed and store.read.effect(key)) or self._set(key, ms)
        rank = reuse.rank(timer.matched) if reuse else None
        if rank is not None:
            self._awaited.add(rank)
            heapq.heappush(self._heap, rank)
        try:
            await asyncio.sleep(call.made_at + ms / 1000 - self._swarm.now())
            rank = rank if rank in self._awaited else None
        finally:
            self._awaited -= {rank}
        timer.outcome = ToolOutcome()
        timer.ended_at = reuse.came_at(rank) if reuse and rank is not None else time.time()
        store.save_effect(timer)
        return rank

    def _set(self, key: str, ms: float) -> EffectRecord:
        """One that is cleared before it rings still counts as an occurrence."""
        fingerprint = f"{TIMER} {ms}"
        earlier = self._reuse and self._reuse.claim_effect(fingerprint)
        matched = earlier.key if earlier else None
        timer = EffectRecord(key, TIMER, time.time(), fingerprint=fingerprint, matched=matched)
        self._swarm.store.save_effect(timer)
        return timer
