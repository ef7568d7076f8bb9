"""The way into a group for calls that wait their turn: those of a script, or of the library."""

import asyncio
from collections import defaultdict
from functools import partial

from msgspec.structs import replace

from volery.records.base import overlay
from volery.records.children import Child, Session, Status, Task
from volery.records.errors import Refused
from volery.swarm import admission
from volery.swarm.admission import Order
from volery.swarm.reuse import Reuse
from volery.swarm.swarm import Swarm

ABANDONED = "Its caller stopped waiting for it."


class Intake:
    def __init__(
        self,
        swarm: Swarm,
        requester: Session,
        group_id: str,
        *,
        by_operator: bool,
        pauses: bool,
        reuse: Reuse | None,
    ) -> None:
        """With `pauses`, the group's total cap pauses the swarm instead of refusing the call."""
        self._swarm, self._requester = swarm, requester
        self._by_operator, self.reuse = by_operator, reuse
        self.group = swarm.group(group_id, requester)
        self.group.drains_at_total = pauses
        self._turn_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._last_turns: dict[str, Child | None] = {}

    def order(self, asked: Task) -> Order:
        return self._swarm.order(self._inherit(asked), self._requester)

    async def run(self, origin: str, asked: Task, known: Child | None) -> Child:
        """The ended child of this call, which a resume may have `known`. Cancelling kills it."""
        return await self.result(known or await self.admit(origin, self.order(asked)))

    def new_session(self, origin: str, asked: Task) -> Session:
        swarm, requester = self._swarm, self._requester
        traits = self._inherit(asked)
        swarm.model_for(traits)
        key = f"agent:{traits.agent_id}:session:{swarm.id}.{origin}"
        return Session(key, requester.key, requester.depth + 1, traits)

    def open_session(self, origin: str, asked: Task) -> str:
        session = self.new_session(origin, asked)
        if not self._swarm.session(session.key):
            self._swarm.keep_session(session)
        return session.key

    def turn(self, session: Session, asked: Task, last: Child | None) -> Order:
        """`last` is the session's latest turn that was done."""
        traits = session.traits
        if asked.agent_id and self._swarm.agent_of(asked).id != traits.agent_id:
            raise Refused("A turn cannot change its session's agent.")
        tools = admission.narrow(traits.tools, asked.tools)
        task = self._inherit(replace(overlay(traits, asked), tools=tools))
        history = [last.fingerprint, last.outcome] if last else []
        return self._swarm.order(task, self._requester, session, history)

    async def send(self, origin: str, key: str, asked: Task, known: Child | None) -> Child:
        """One turn of a session, after the turns that were sent before it."""
        async with self._turn_locks[key]:
            child = await self.result(known or await self.admit(origin, self._next(key, asked)))
            if child.status is Status.DONE:
                self._last_turns[key] = child
            return child

    async def close_session(self, key: str) -> None:
        async with self._turn_locks[key]:
            self._swarm.keep_session(replace(self._session(key), closed=True))
            self._last_turns.pop(key, None)

    async def admit(self, origin: str, order: Order) -> Child:
        swarm, group, reuse = self._swarm, self.group, self.reuse
        earlier = reuse and reuse.claim(order.fingerprint, order.model)
        if reuse and earlier:
            allowed = swarm.toolbox(order.requester, order.task).allowed
            if reuse.freshness.holds(earlier, allowed):
                return swarm.adopt(order, origin, group, reuse, earlier)
        matched = earlier.number if earlier else None
        return await group.when_roomy(partial(self._spawn, origin, order, matched))

    async def result(self, child: Child) -> Child:
        """Perhaps before its end is committed: a checkpoint that knows of it can only follow."""
        run = self._swarm.live.get(child.run_id)
        try:
            if run:
                await self._swarm.outcome_of(run)
        except asyncio.CancelledError:
            if run and not self._swarm.halt:
                run.kill(ABANDONED)
            raise
        if self.reuse:
            self.reuse.freshness.hear_of(child)
        return child

    def rank(self, child: Child) -> int | None:
        """Where a reused result came among those of the swarm that paid for it."""
        return self.reuse.rank(child.matched) if self.reuse and child.reused else None

    def _spawn(self, origin: str, order: Order, matched: int | None) -> Child:
        group, total = self.group, self.group.total
        if group.drains_at_total and total >= group.limits.max_total_per_group:
            raise self._swarm.pause(
                f"The script has spawned {total:,} children, "
                "which is all that tools.swarm.maxTotalPerGroup allows.",
                f"--max-total {max(total + 1 + group.waiting, 2 * total)}",
            )
        return self._swarm.spawn(order, origin, group, matched=matched).child

    def _inherit(self, asked: Task) -> Task:
        return self._swarm.derive(asked, self._requester, by_operator=self._by_operator)

    def _session(self, key: str) -> Session:
        session = self._swarm.session(key)
        if not session or session.parent_key != self._requester.key:
            raise Refused(f"There is no session {key}.")
        return session

    def _next(self, key: str, asked: Task) -> Order:
        session = self._session(key)
        if session.closed:
            raise Refused("The session is closed.")
        if key not in self._last_turns:
            done = [
                turn for turn in self._swarm.store.read.turns(key) if turn.status is Status.DONE
            ]
            self._last_turns[key] = done[-1] if done else None
        return self.turn(session, asked, self._last_turns[key])
