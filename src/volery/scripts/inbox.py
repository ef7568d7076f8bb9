"""Answers on their way to a script."""

import heapq
import math
from collections import deque

from volery.records.scripts import Answer

_BATCH_ANSWERS = 1_000
_BATCH_BYTES = 4 * 1024 * 1024


class Inbox:
    """Fresh answers go in as they come. Reused ones go in the order that they first came in."""

    def __init__(self) -> None:
        self.ready: deque[Answer] = deque()
        self.held: list[tuple[int, int, Answer]] = []
        self._next_rank = 0
        self._stride = 1

    def put(self, answer: Answer, rank: int | None) -> None:
        if rank is None:
            self.ready.append(answer)
            return
        heapq.heappush(self.held, (rank, answer.id, answer))
        if rank == self._next_rank:
            self._stride = 1
        self._release(0)

    def holds_before(self, rank: float) -> bool:
        return bool(self.held) and self.held[0][0] < rank

    def skip_gap(self, before: float) -> None:
        """The script asks for nothing more, so the result that came next is not wanted now.

        Each gap in a row is crossed twice as boldly, or an edit to a whole stage would cost a
        checkpoint for each of its children.
        """
        self._release(self._stride, before)
        self._stride *= 2

    def batch(self) -> list[Answer]:
        answers: list[Answer] = []
        size = 0
        while self.ready and len(answers) < _BATCH_ANSWERS and size < _BATCH_BYTES:
            answers.append(self.ready.popleft())
            size += len(answers[-1].value)
        return answers

    def _release(self, gaps: int, before: float = math.inf) -> None:
        while self.holds_before(before):
            if self.held[0][0] > self._next_rank:
                if not gaps:
                    return
                gaps -= 1
            rank, _, answer = heapq.heappop(self.held)
            self._next_rank = max(self._next_rank, rank + 1)
            self.ready.append(answer)
