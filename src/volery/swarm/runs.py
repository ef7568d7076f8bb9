"""The life of one live child: it queues, runs, and then ends or parks."""

import asyncio
import logging
import time
from pathlib import Path
from typing import TYPE_CHECKING

from volery.harnesses import prompts
from volery.harnesses.protocol import AttemptSpec
from volery.records.children import Attempt, Child, Kind, Outcome, Session, Status, Step, Task
from volery.records.errors import Fault, ModelError, Paused, Refused, StoreError, VoleryError
from volery.records.events import Parked, Started
from volery.records.messages import UserMessage
from volery.swarm.groups import Group, Seat
from volery.swarm.port import AttemptPort

if TYPE_CHECKING:
    from volery.host.worktrees import Worktree
    from volery.swarm.swarm import Swarm

_ACCOUNT_FAULTS = (Fault.CREDENTIALS, Fault.QUOTA, Fault.UNAVAILABLE, Fault.THROTTLED)


class Run:
    def __init__(
        self, swarm: "Swarm", child: Child, task: Task, session: Session, group: Group
    ) -> None:
        self.swarm, self.child, self.task = swarm, child, task
        self.session, self.group = session, group
        self.seat = Seat(group, swarm.services.lane, needs_slot=child.kind is Kind.COLLECTOR)
        self.stored = swarm.store.latest
        """The commit that must land before it sends anything out."""
        self.waiters: set[asyncio.Future[None]] = set()
        self.streaming: list[str] = []
        self.is_paying = False
        self.job: asyncio.Task[None] | None = None
        self._verdict: Outcome | None = None
        self._scope: asyncio.Timeout | None = None
        self._is_parking = False
        self._counted_to: float | None = None
        self._worktree: Worktree | None = None

    def start(self) -> None:
        self.job = self.job or asyncio.create_task(self._live())

    def kill(self, reason: str) -> None:
        self._verdict = self._verdict or Outcome(Status.KILLED, error=reason)
        self._interrupt()
        self.start()  # one that is parked needs a task to end in

    def park(self) -> None:
        self._is_parking = True
        self._interrupt()

    def save(self) -> None:
        if self._counted_to is not None:
            now = time.monotonic()
            self.child.elapsed += now - self._counted_to
            self._counted_to = now
        self.swarm.store.save_child(self.child)
        self.stored = self.swarm.store.latest

    def _interrupt(self) -> None:
        # An expiring timeout cancels once, and only what it wraps: never the ending itself.
        if self._scope and not self._scope.expired():
            self._scope.reschedule(0)

    async def _live(self) -> None:
        try:
            outcome = await self._outcome()
            await self._close_worktree()
            await self.swarm.end(self, outcome)
        except Paused:
            self._requeue()
        except StoreError as error:
            self.swarm.break_down(error)
        finally:
            self.seat.leave()
            self.job = None
            if self._verdict and not self.child.status.ended and not self.swarm.breakdown:
                self.start()  # it was killed while it parked

    async def _outcome(self) -> Outcome:
        if self._verdict:
            return self._verdict
        self.swarm.check_running()
        scope = asyncio.timeout(None)
        try:
            async with scope as self._scope:
                await self.seat.take()
                return await self._work(scope)
        except (Paused, StoreError):
            raise
        except Exception as error:
            return self._after_interruption() if scope.expired() else self._after(error)
        finally:
            self._scope = None

    def _after_interruption(self) -> Outcome:
        if self._verdict:
            return self._verdict
        if self._is_parking:
            raise Paused
        return Outcome(Status.TIMEOUT, error=f"It ran past its limit of {self._limit():g} s.")

    def _after(self, error: Exception) -> Outcome:
        """Trouble with an account pauses the swarm. Trouble with a task fails the child."""
        if isinstance(error, ModelError) and (
            error.fault in _ACCOUNT_FAULTS
            or (error.fault is Fault.UNKNOWN_MODEL and self.task.model is None)
        ):
            raise self.swarm.pause(str(error))
        if isinstance(error, VoleryError):
            return Outcome(Status.FAILED, error=str(error))
        logging.getLogger(__name__).error("%s hit a bug", self.child.run_id, exc_info=error)
        return Outcome(Status.FAILED, error=f"A bug in Volery: {error!r}")

    async def _work(self, scope: asyncio.Timeout) -> Outcome:
        swarm, child = self.swarm, self.child
        swarm.check_running()
        try:
            child.model = swarm.model_for(self.task)
        except Refused as error:  # the settings changed between a pause and its resume
            raise swarm.pause(str(error)) from None
        past = swarm.store.read.steps(child.number, child.attempts) if child.attempts else []
        self._begin(scope)
        spec = await self._spec()
        port = AttemptPort(self, spec, swarm.toolbox(self.session, self.task), past)
        harness = swarm.services.runners.harness(spec.model, spec.placement)
        while True:
            outcome = await harness.run(spec, tuple(port.steps), port)
            if outcome.status is not Status.DONE or not await self._take_mail(port):
                return outcome

    def _begin(self, scope: asyncio.Timeout) -> None:
        child, store = self.child, self.swarm.store
        child.status = Status.RUNNING
        if not child.attempts:
            child.attempts, child.started_at = 1, time.time()
            store.save_attempt(child.number, Attempt(1, child.model, child.started_at))
        store.save_child(child)
        self.swarm.emit(Started(child.run_id, child.model))
        self._counted_to = time.monotonic()
        if (limit := self._limit()) and scope.when() is None:
            scope.reschedule(asyncio.get_running_loop().time() + limit - child.elapsed)

    def _limit(self) -> float:
        default = self.swarm.services.roster.subagents.run_timeout_seconds
        return self.task.timeout_seconds or (self.child.kind is not Kind.PARENT and default) or 0

    async def _spec(self) -> AttemptSpec:
        swarm, child, task = self.swarm, self.child, self.task
        agent, box = swarm.agent_of(task), swarm.toolbox(self.session, task)
        await self.stored.wait()
        instructions = "\n\n".join(filter(None, (agent.instructions, task.instructions)))
        return AttemptSpec(
            run_id=child.run_id,
            session_key=child.session_key,
            attempt=child.attempts,
            model=child.model,
            instructions=instructions or prompts.CHILD,
            prompt=task.prompt,
            history=self._history(),
            schema=task.schema,
            tools=box.specs,
            allowed=box.allowed,
            network=swarm.services.context.network,
            workspace=str(await self._workspace()),
            thinking=task.thinking or agent.thinking,
            fast_mode=agent.fast_mode if task.fast_mode is None else task.fast_mode,
            max_turns=agent.max_turns,
            placement=task.placement,
        )

    def _history(self) -> list[Step]:
        if self.child.session_key.endswith(self.child.run_id):  # a session of one turn
            return []
        read = self.swarm.store.read
        return [
            step
            for turn in read.turns(self.child.session_key)
            if turn.status is Status.DONE
            for step in (
                Step((UserMessage(read.task(turn.number).prompt),)),
                *read.steps(turn.number, turn.attempts),
            )
        ]

    async def _take_mail(self, port: AttemptPort) -> bool:
        """Wait for what its announcing children have to say. False if nothing is to come."""
        swarm, key = self.swarm, self.child.session_key
        if swarm.is_leaf(self.session):
            return False
        while not (mail := swarm.store.read.mail(key)):
            announcers = [run for run in swarm.below(key) if run.child.kind is Kind.ANNOUNCING]
            if not announcers:
                return False
            async with self.seat.vacated():
                await swarm.first_end(announcers)
        port.record(Step((UserMessage("\n\n".join(mail.values())),)))
        swarm.store.delete_mail(mail)
        return True

    async def _workspace(self) -> Path:
        task, services = self.task, self.swarm.services
        workspace = Path(task.workspace) if task.workspace else services.context.workspace
        if not task.isolation:
            return workspace
        from volery.host.worktrees import open_worktree

        name = self.child.session_key.rpartition(":")[2]
        self._worktree = await open_worktree(
            services.context.supervisor,
            workspace,
            services.folder.work / name,
            task.branch or f"volery/{name}",
            task.base,
        )
        return self._worktree.path

    async def _close_worktree(self) -> None:
        child = self.child
        try:
            if self.task.isolation and child.attempts and not self._worktree and self._verdict:
                await self._workspace()  # killed before it took up the work of its last life
            if self._worktree:
                await self.stored.wait()
                result = await self._worktree.finish(child.label or self.task.prompt[:60])
                child.branch = result.branch
                if result.problem:
                    self.swarm.notice(f"{child.run_id}: {result.problem}")
        except StoreError:
            raise
        except VoleryError as error:
            self.swarm.notice(f"{child.run_id}: its worktree was left as it is. {error}")

    def _requeue(self) -> None:
        if self.child.status is Status.RUNNING:
            self.child.status = Status.QUEUED
            self.save()
            self.swarm.emit(Parked(self.child.run_id))
        self._counted_to = None
