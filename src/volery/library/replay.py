"""Lets a program that runs again retrace its path."""

import asyncio
import heapq
import math
from itertools import count

_TICKS_TO_REACT = 8
"""Enough turns of the event loop for a result to climb through a few tasks to its reader."""


class Replay:
    """Stored results return one by one, in the order that they first came in. New work goes last.

    So a race has the same winner, and its losers are cancelled again before they cost anything.
    """

    def __init__(self) -> None:
        self._held: list[tuple[float, int, asyncio.Future[None]]] = []
        self._arrivals = count()
        self._releasing: asyncio.Task[None] | None = None

    async def wait(self, end_order: int | None) -> None:
        """None stands for work that has not ended."""
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._held, (end_order or math.inf, next(self._arrivals), turn))
        self._releasing = self._releasing or asyncio.create_task(self._release())
        await turn

    async def _release(self) -> None:
        order = 0.0
        while self._held:
            for _ in range(_TICKS_TO_REACT if order < math.inf else 0):
                await asyncio.sleep(0)
            order, _, turn = heapq.heappop(self._held)
            if not turn.cancelled():
                turn.set_result(None)
        self._releasing = None
