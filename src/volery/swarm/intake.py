"""The way into a group for calls that wait their turn: those of a script, or of the library.

Tens of thousands may wait at once, so each is a future and not a task. It gives the ended child,
perhaps before that end is committed. Cancelling it drops a call that has no child yet.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from volery.records.base import overlay
from volery.records.children import Child, Session, Status, Task
from volery.records.errors import Refused
from volery.swarm import admission
from volery.swarm.admission import Order
from volery.swarm.reuse import Reuse
from volery.swarm.runs import Ending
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
        return self._swarm.orders.make(self._inherit(asked), self._requester)

    def run(self, origin: str, asked: Task, known: Child | None) -> Ending:
        """`known` is the child that an earlier owner spawned for this call."""
        if known:
            return self.follow(known)
        ending = _new_ending()
        # Not at once, or it would overtake earlier calls that run as tasks.
        ending.get_loop().call_soon(_step, self._run, ending, origin, asked)
        return ending

    def admit(self, origin: str, order: Order) -> Ending:
        self._admit(ending := _new_ending(), origin, order)
        return ending

    def follow(self, child: Child) -> Ending:
        """Raises Paused."""
        ending = _new_ending()
        if child.status.ended:
            ending.set_result(child)
        else:
            self._swarm.check_running()
            run = self._swarm.live[child.run_id]
            run.start()
            run.listeners.append(ending)
        return ending

    def new_session(self, origin: str, asked: Task) -> Session:
        swarm, requester = self._swarm, self._requester
        traits = self._inherit(asked)
        swarm.orders.model_for(traits)
        key = f"agent:{traits.agent_id}:session:{swarm.id}.{origin}"
        return Session(key, requester.key, requester.depth + 1, traits)

    def open_session(self, origin: str, asked: Task) -> str:
        session = self.new_session(origin, asked)
        if not self._swarm.sessions.get(session.key):
            self._swarm.sessions.keep(session)
        return session.key

    def turn(self, session: Session, asked: Task, last: Child | None) -> Order:
        """`last` is the session's latest turn that was done."""
        traits = session.traits
        if asked.agent_id and self._swarm.agent_of(asked).id != traits.agent_id:
            raise Refused("A turn cannot change its session's agent.")
        tools = admission.narrow(traits.tools, asked.tools)
        task = self._inherit(replace(overlay(traits, asked), tools=tools))
        history = [last.fingerprint, last.outcome] if last else []
        return self._swarm.orders.make(task, self._requester, session, history)

    async def send(self, origin: str, key: str, asked: Task, known: Child | None) -> Child:
        """One turn of a session, after the turns that were sent before it."""
        async with self._turn_locks[key]:
            ending = self.follow(known) if known else self.admit(origin, self._next(key, asked))
            child = await ending
            if child.status is Status.DONE:
                self._last_turns[key] = child
            return child

    async def close_session(self, key: str) -> None:
        async with self._turn_locks[key]:
            self._swarm.sessions.keep(replace(self._session(key), closed=True))
            self._last_turns.pop(key, None)

    def rank(self, child: Child) -> int | None:
        """Where a reused result came among those of the swarm that paid for it."""
        return self.reuse.rank(child.matched) if self.reuse and child.reused else None

    def _run(self, ending: Ending, origin: str, asked: Task) -> None:
        self._admit(ending, origin, self.order(asked))

    def _admit(self, ending: Ending, origin: str, order: Order) -> None:
        swarm, group, reuse = self._swarm, self.group, self.reuse
        earlier = reuse and reuse.claim(order.fingerprint, order.model)
        if reuse and earlier:
            allowed = swarm.toolbox(order.requester, order.task).allowed
            if reuse.freshness.holds(earlier, allowed):
                ending.set_result(swarm.adopt(order, origin, group, reuse, earlier))
                return
        matched = earlier.number if earlier else None
        group.when_roomy(partial(_step, self._spawn, ending, origin, order, matched))

    def _spawn(self, ending: Ending, origin: str, order: Order, matched: int | None) -> None:
        group, total = self.group, self.group.total
        if group.drains_at_total and total >= group.limits.max_total_per_group:
            raise self._swarm.pause(
                f"The script has spawned {total:,} children, "
                "which is all that tools.swarm.maxTotalPerGroup allows.",
                f"--max-total {max(total + 1 + len(group.door), 2 * total)}",
            )
        self._swarm.spawn(order, origin, group, matched=matched).listeners.append(ending)

    def _inherit(self, asked: Task) -> Task:
        return self._swarm.orders.derive(asked, self._requester, by_operator=self._by_operator)

    def _session(self, key: str) -> Session:
        session = self._swarm.sessions.get(key)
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


def _new_ending() -> Ending:
    return asyncio.get_running_loop().create_future()


def _step(take: Callable[..., None], ending: Ending, *arguments: object) -> None:
    """As a task would: nothing once it is cancelled, and an error goes to whoever waits."""
    try:
        if not ending.done():
            take(ending, *arguments)
    except Exception as error:
        ending.set_exception(error)
