"""The life of one live child: it queues, runs, and then ends or parks."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING, TypeAlias

from volery.records.children import Child, Kind, Outcome, Session, Status, Task
from volery.records.errors import Fault, ModelError, Paused, Refused, StoreError, VoleryError
from volery.records.events import Parked, Started
from volery.swarm.attempts import Attempts
from volery.swarm.groups import Group, Seat
from volery.swarm.roles import Role
from volery.swarm.workplace import Workplace

if TYPE_CHECKING:
    from volery.swarm.swarm import Swarm

Ending: TypeAlias = asyncio.Future[Child]
_ACCOUNT_FAULTS = (Fault.CREDENTIALS, Fault.UNAVAILABLE, Fault.THROTTLED)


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
        self.listeners: list[Ending] = []
        """They hear of its end at once, and `waiters` when that is committed."""
        self.streaming: list[str] = []
        self.is_paying = False
        self.waits = 0
        """How often it has waited for an account."""
        self.job: asyncio.Task[None] | None = None
        self._scope: asyncio.Timeout | None = None
        self._is_interrupted = False
        self._counted_to: float | None = None
        self._workplace = Workplace()

    @property
    def role(self) -> Role:
        # Made afresh: kept, it would be a cycle that holds an ended child's result in memory.
        return self.swarm.services.role_of(self)

    def start(self) -> None:
        self.job = self.job or asyncio.create_task(self._live())

    def kill(self, reason: str) -> None:
        """The outcome is stored ahead of the end, so that a crash does not bring it back."""
        if not self.child.outcome:
            self.child.outcome = Outcome(Status.KILLED, error=reason)
            self.save()
        self._interrupt()
        self.start()  # one that is parked needs a task to end in

    def park(self) -> None:
        self._interrupt()

    def begin(self) -> None:
        """It has an account and a slot."""
        child = self.child
        child.status, child.started_at = Status.RUNNING, child.started_at or time.time()
        self.save()
        self.swarm.log.emit(Started(child.run_id, child.model))
        self._start_clock()

    @asynccontextmanager
    async def waiting(self) -> AsyncIterator[None]:
        """A wait for an account takes no slot and no time."""
        self.swarm.check_running()
        self.waits += 1
        was_running = self.child.status is Status.RUNNING
        self._requeue()
        async with self.seat.vacated():
            yield
        if was_running:
            self.begin()

    @contextmanager
    def untimed(self) -> Iterator[None]:
        self.save()
        self._stop_clock()
        try:
            yield
        finally:
            self._start_clock()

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
            self._is_interrupted = True
            self._scope.reschedule(0)

    def _start_clock(self) -> None:
        self._counted_to = time.monotonic()
        if limit := self._limit():
            self._set_deadline(asyncio.get_running_loop().time() + limit - self.child.elapsed)

    def _stop_clock(self) -> None:
        self._counted_to = None
        self._set_deadline(None)

    def _set_deadline(self, when: float | None) -> None:
        if self._scope and not self._scope.expired() and not self._is_interrupted:
            self._scope.reschedule(when)

    async def _live(self) -> None:
        try:
            outcome = await self._outcome()
            await self._workplace.close(self)
            await self.swarm.end(self, outcome)
        except Paused:
            self._requeue()
        except StoreError as error:
            self.swarm.break_down(error)
        finally:
            self.seat.leave()
            self.job = None
            if self.child.outcome and not self.child.status.ended and not self.swarm.breakdown:
                self.start()  # it was killed while it parked

    async def _outcome(self) -> Outcome:
        if self.child.outcome:
            return self.child.outcome
        self.swarm.check_running()
        scope, self._is_interrupted = asyncio.timeout(None), False
        try:
            async with scope as self._scope:
                await self.seat.take()
                return await self._work()
        except (Paused, StoreError):
            raise
        except Exception as error:
            self._scope = None  # before a pause comes back to park this very child
            return self._after_interruption() if scope.expired() else self._after(error)
        finally:
            self._scope = None

    def _after_interruption(self) -> Outcome:
        if self.child.outcome:
            return self.child.outcome
        if self._is_interrupted:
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

    async def _work(self) -> Outcome:
        self.swarm.check_running()
        try:
            attempts = Attempts(self)
        except Refused as error:  # the settings changed between a pause and its resume
            raise self.swarm.pause(str(error)) from None
        try:
            await attempts.begin()
            await self.stored.wait()
            attempts.workspace = await self._workplace.open(self)
            while True:
                outcome = await attempts.take_turn()
                if outcome.status is not Status.DONE or not await self._take_mail(attempts):
                    return outcome
        finally:
            attempts.tenancy.release()

    def _limit(self) -> float:
        default = self.swarm.services.roster.subagents.run_timeout_seconds
        return self.task.timeout_seconds or (self.child.kind is not Kind.PARENT and default) or 0

    async def _take_mail(self, attempts: Attempts) -> bool:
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
        attempts.tell("\n\n".join(mail.values()))
        swarm.store.delete_mail(mail)
        return True

    def _requeue(self) -> None:
        if self.child.status is Status.RUNNING:
            self.child.status = Status.QUEUED
            self.save()
            self.swarm.log.emit(Parked(self.child.run_id))
        self._stop_clock()
