"""The child for each call of a program: the one that an earlier run left, or else a new one."""

import asyncio
from collections import Counter
from collections.abc import Callable
from itertools import count

from volery.library.questions import Question
from volery.library.replay import Replay
from volery.records.children import Child, Status
from volery.records.events import Expected
from volery.swarm.admission import Order, digest
from volery.swarm.intake import ABANDONED, Intake
from volery.swarm.reuse import Reuse
from volery.swarm.runs import Run
from volery.swarm.swarm import Swarm

GROUP_ID = "program"
_UNWINDING_NAPS, _NAP_SECONDS = 10, 0.01


class Calls:
    def __init__(self, swarm: Swarm) -> None:
        self.swarm = swarm
        self.intake = Intake(
            swarm, swarm.root, GROUP_ID, by_operator=True, pauses=False, reuse=None
        )
        group, read = self.intake.group, swarm.store.read
        self._expected, self._is_announcing = group.total, False
        self._earlier = None
        if group.total:
            self._earlier = Reuse(read, read, swarm.services.context.workspace, groups=set())
        # What an earlier run left lies dormant, and counts against the caps once it is asked for.
        group.total = group.live = 0
        self._occurrences: Counter[str] = Counter()
        self._replay = Replay()
        self._kills: set[asyncio.Task[None]] = set()

    async def child(
        self, question: Question, order: Order, placed: Callable[[Order], Order] = lambda same: same
    ) -> Child:
        """The ended child of this call. `placed` may amend the order for a new one."""
        origin, child = self._find(question, order)
        if self._earlier:
            await self._replay.wait(child.end_order if child else None)
        self.swarm.check_running()
        if child:
            self.intake.group.total += 1
            self.intake.group.live += not child.status.ended
            origin, ending = child.origin, self.intake.follow(child)
        else:
            ending = self.intake.admit(origin, placed(order))
            self._expect(1)
        try:
            child = await ending
        except BaseException as error:
            if not (child := self.swarm.find(origin)):
                self._expect(-1)
            elif isinstance(error, asyncio.CancelledError) and not child.status.ended:
                self._abandon(self.swarm.live[child.run_id])
            raise
        if run := self.swarm.live.get(child.run_id):
            await run.stored.wait()
        if self._earlier:
            self._earlier.freshness.hear_of(child)
        return child

    def copy(self, child: Child, order: Order) -> None:
        """Repeat a stored turn in the order's session, at no cost."""
        assert self._earlier and order.session
        origin = f"{order.session.key}={child.number}"
        self.swarm.adopt(order, origin, self.intake.group, self._earlier, child)
        self._expect(1)

    async def close(self) -> None:
        for kill in self._kills:
            kill.cancel()
        await asyncio.gather(*self._kills, return_exceptions=True)

    def _find(self, question: Question, order: Order) -> tuple[str, Child | None]:
        """An origin is the call, its occurrence in the program, and which try this is."""
        swarm, tools = self.swarm, self.swarm.services.tools
        functions = [tools[name].spec for name in order.task.tools or () if tools[name].given]
        # Whichever account of a pool answered, changing the pool must not buy the answer again.
        model = order.task.model if swarm.header.grant.pool else order.model
        call = digest(order.fingerprint, model, functions)
        self._occurrences[call] += 1
        last = None
        for number in count(1):
            origin = f"{call}#{self._occurrences[call]}/{number}"
            if not self._earlier or not (found := swarm.find(origin)):
                break
            last = found
        if last and last.status.ended:
            holds = question.is_answered_by(last) and self._is_fresh(last, order)
            return origin, last if holds else None
        return origin, last

    def _is_fresh(self, child: Child, order: Order) -> bool:
        assert self._earlier
        box = self.swarm.toolbox(order.requester, order.task)
        # The program's own functions do not depend on the folder that it is run from.
        only_functions = all(tool.given for tool in box.tools.values())
        return only_functions or self._earlier.freshness.holds(child, box.allowed)

    def _expect(self, more: int) -> None:
        """Calls of one turn of the loop share an event, so a fan-out makes just one."""

        def announce() -> None:
            self._is_announcing = False
            if not self.swarm.halt:
                self.swarm.log.emit(Expected(GROUP_ID, self._expected))

        self._expected += more
        if not self._is_announcing:
            self._is_announcing = True
            asyncio.get_running_loop().call_soon(announce)

    def _abandon(self, run: Run) -> None:
        """Ctrl-C, or an error in a task group, cancels every await on its way out of the block.

        Those children must be kept for the next run, so a kill waits to see if the block is left.
        """

        async def kill_soon() -> None:
            for _ in range(_UNWINDING_NAPS):  # several, since a busy loop may sleep through one
                await asyncio.sleep(_NAP_SECONDS)
            if not self.swarm.halt and not run.child.status.ended:
                run.kill(ABANDONED)

        if run.child.status is Status.QUEUED:
            run.park()
        task = asyncio.create_task(kill_soon())
        self._kills.add(task)
        task.add_done_callback(self._kills.discard)
