"""One swarm, while a process owns it: spawning, completion, waiting and halting."""

import asyncio
import time
from collections.abc import Collection
from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace

from volery.config.agents import Agent
from volery.records.base import to_json
from volery.records.children import Child, Kind, Outcome, Session, Status, Task
from volery.records.errors import Paused, StoreError
from volery.records.events import Ended, Spawned
from volery.records.swarms import Halt, Header, SwarmStatus
from volery.store.writing import Store
from volery.swarm import admission
from volery.swarm.admission import Order
from volery.swarm.budget import overspent
from volery.swarm.groups import Group
from volery.swarm.log import Log
from volery.swarm.orders import Orders
from volery.swarm.reports import completion
from volery.swarm.reuse import Reuse
from volery.swarm.runs import Run
from volery.swarm.services import Services
from volery.swarm.sessions import Sessions
from volery.swarm.tool_calls import ToolCalls
from volery.swarm.toolbox import Toolbox
from volery.tools.files import file_digest


class Swarm:
    def __init__(
        self, header: Header, store: Store, services: Services, reuse: Reuse | None
    ) -> None:
        self.id, self.header = header.id, header
        self.store, self.services, self.reuse = store, services, reuse
        self.usage = store.read.usage()
        self.tool_calls = ToolCalls(store, services, reuse)
        self.log, self.sessions, self.orders = Log(store), Sessions(store), Orders(self)
        self.halt: Halt | None = None
        self.halted = asyncio.Event()
        self.breakdown: StoreError | None = None
        self.live: dict[str, Run] = {}
        """By runId, from the spawn until the end is committed."""
        self._by_origin: dict[str, Run] = {}
        self._groups: dict[str, Group] = {}
        self._toolbox = cache(partial(Toolbox, services.tools, services.grants))
        self._last_number, self._last_end = store.read.last_numbers()
        store.on_failure = self.break_down
        services.runners.report_downloads(self.log.emit)
        main = Task(agent_id=services.roster.main.id)
        self.root = Session(f"swarm:{self.id}", None, 0, main)
        self.sessions.keep(self.root)
        for child in list(store.read.live_children()):
            self._enlist(child, store.read.task(child.number))

    def is_leaf(self, session: Session) -> bool:
        return session.depth >= self.services.roster.subagents.max_spawn_depth

    def agent_of(self, task: Task) -> Agent:
        roster = self.services.roster
        return roster[task.agent_id] if task.agent_id else roster.main

    def toolbox(self, session: Session, task: Task) -> Toolbox:
        return self._toolbox(self.agent_of(task), task.tools, self.is_leaf(session))

    def group(self, group_id: str, requester: Session) -> Group:
        if group_id not in self._groups:
            limits = self.agent_of(requester.traits).swarm
            self._groups[group_id] = Group(group_id, limits, self.store.read.spawned_in(group_id))
        return self._groups[group_id]

    # Spawning

    def spawn(
        self,
        order: Order,
        origin: str,
        group: Group,
        kind: Kind = Kind.COLLECTOR,
        matched: int | None = None,
    ) -> Run:
        self.check_running()
        if kind is Kind.COLLECTOR:
            admission.check_caps(group)
            group.total += 1
        child = self._add_child(order, origin, group, kind, matched)
        run = self._enlist(child, order.task)
        run.start()
        return run

    def adopt(self, order: Order, origin: str, group: Group, reuse: Reuse, earlier: Child) -> Child:
        """Take over an earlier result, with its transcript, at no cost."""
        assert earlier.outcome
        child = self._add_child(order, origin, group, Kind.COLLECTOR, earlier.number)
        child.reused, child.attempts = True, earlier.attempts
        child.denials, child.branch = earlier.denials, earlier.branch
        child.first_ended_at = earlier.first_ended_at or earlier.ended_at
        for tool in child.denials.keys() & self.services.tools:
            self.tool_calls.deny(tool, child.denials[tool])
        child.files = {path: file_digest(Path(path)) for path in earlier.files}
        for attempt in reuse.source.attempts(earlier.number):
            self.store.save_attempt(child.number, attempt)
            for step in reuse.source.steps(earlier.number, attempt.number):
                self.store.add_step(child.number, attempt.number, replace(step, usage=None))
        self._record_end(child, earlier.outcome)
        return child

    def _add_child(
        self, order: Order, origin: str, group: Group, kind: Kind, matched: int | None
    ) -> Child:
        task, requester = order.task, order.requester
        self._last_number += 1
        run_id = f"{self.id}.{self._last_number}"
        key = order.session.key if order.session else f"agent:{task.agent_id}:subagent:{run_id}"
        if not order.session:
            traits = replace(task, prompt="", schema=None)
            self.sessions.keep(Session(key, requester.key, requester.depth + 1, traits))
        child = Child(
            *(run_id, self._last_number, origin, group.id, key, requester.key),
            *(order.fingerprint, order.model, kind, task.label, task.phase),
            matched=matched,
        )
        self.store.add_child(child, task)
        self.log.emit(Spawned(run_id, group.id, key, requester.key, kind, task.label, task.phase))
        return child

    def _enlist(self, child: Child, task: Task) -> Run:
        session, requester = map(self.sessions.get, (child.session_key, child.parent_key))
        if not session or not requester:
            raise StoreError(f"The store is damaged: {child.run_id} has lost its session.")
        group = self.group(child.group_id, requester)
        group.live += child.kind is Kind.COLLECTOR
        run = Run(self, child, task, session, group)
        self.live[child.run_id] = self._by_origin[child.origin] = run
        return run

    # Ending and waiting

    async def end(self, run: Run, outcome: Outcome) -> None:
        """The one way that a child that ran ends."""
        child = run.child
        if outcome.status is not Status.DONE and not self.is_leaf(run.session):
            for below in self.below(child.session_key):
                below.kill(f"Its parent ended as {outcome.status}.")
        self._record_end(child, outcome)
        run.stored = self.store.latest
        for ending in run.listeners:
            if not ending.done():
                ending.set_result(child)
        # Whoever takes its place sends nothing before a commit of its own, this one or a later.
        run.seat.leave()
        if child.kind is Kind.COLLECTOR:
            run.group.leave()
        await run.stored.wait()
        del self.live[child.run_id], self._by_origin[child.origin]
        _wake(run)

    def _record_end(self, child: Child, outcome: Outcome) -> None:
        self._last_end += 1
        child.status, child.outcome = outcome.status, outcome
        child.ended_at, child.end_order = time.time(), self._last_end
        self.store.save_child(child)
        if child.kind is Kind.ANNOUNCING:
            self.store.add_mail(child.parent_key, f"A child ended: {to_json(completion(child))}")
        if child.is_sole_turn:
            self.store.after_commit(partial(self.sessions.let_go, child.session_key))
        self.log.emit(Ended(child.run_id, child.status, outcome.error, child.reused))

    def find(self, origin: str) -> Child | None:
        run = self._by_origin.get(origin)
        return run.child if run else self.store.read.child_from(origin)

    def child(self, run_id: str) -> Child | None:
        run = self.live.get(run_id)
        return run.child if run else self.store.read.child_named(run_id)

    def below(self, session_key: str) -> list[Run]:
        """The session's own live children."""
        return [
            run
            for run in self.live.values()
            if run.child.parent_key == session_key and run.child.kind is not Kind.PARENT
        ]

    async def first_end(self, runs: Collection[Run]) -> None:
        """Until the end of one is committed. Raises Paused if the swarm halts first."""
        self.check_running()
        woken = asyncio.get_running_loop().create_future()
        for run in runs:
            run.start()
            run.waiters.add(woken)
        try:
            await woken
        finally:
            for run in runs:
                run.waiters.discard(woken)
        if all(run.child.run_id in self.live for run in runs):
            self.check_running()

    # Halting

    def now(self) -> float:
        """A clock that stands still in a pause."""
        return time.time() - self.header.paused_seconds

    def check_running(self) -> None:
        if self.halt:
            raise Paused(self.halt.reason)

    def check_may_spend(self) -> None:
        if not self.halt and (halt := overspent(self.usage, self.services.roster.main.swarm)):
            self.suspend(halt)
        self.check_running()

    def pause(self, reason: str, remedy: str | None = None) -> Paused:
        self.suspend(Halt(SwarmStatus.PAUSED, reason, remedy))
        return Paused(reason)

    def suspend(self, halt: Halt) -> None:
        """Park every child. Requests in flight and side effects under way run to their end."""
        if self.halt:
            return
        self._declare(halt)
        self.tool_calls.draining = True
        for run in self.live.values():
            if not run.is_paying:
                run.park()

    def hurry(self) -> None:
        """Cut short what a pause still waits for."""
        for run in self.live.values():
            run.park()
        for effect in self.tool_calls.running:
            effect.cancel()

    def conclude(self, halt: Halt) -> None:
        """End for good, and kill every child."""
        self._declare(halt)
        for run in self.live.values():
            run.kill(halt.reason or "The swarm ended before this child did.")
        for effect in self.tool_calls.running:
            effect.cancel()

    def break_down(self, error: StoreError) -> None:
        self.breakdown = self.breakdown or error
        self.pause(str(error))
        self.hurry()

    async def settle(self) -> None:
        """Wait until nothing of a halted swarm runs."""
        while busy := [
            *(run.job for run in self.live.values() if run.job and not run.job.done()),
            *self.tool_calls.running,
        ]:
            await asyncio.wait(busy)

    def _declare(self, halt: Halt) -> None:
        self.halt = halt
        self.halted.set()
        for group in self._groups.values():
            group.halt()
        for run in self.live.values():
            _wake(run)
            for ending in run.listeners:
                if not ending.done():
                    ending.set_exception(Paused(halt.reason))


def _wake(run: Run) -> None:
    for waiter in run.waiters:
        if not waiter.done():
            waiter.set_result(None)
