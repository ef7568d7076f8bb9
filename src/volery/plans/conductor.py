"""Carries out the agenda, for as long as this process owns the plan."""

import asyncio
import time
from contextlib import suppress
from functools import partial

from volery.plans import agenda
from volery.plans import journal as j
from volery.plans.agenda import Do, Job
from volery.plans.contract import Contract
from volery.plans.crew import Crew
from volery.plans.door import Door
from volery.plans.journal import LEAD
from volery.plans.kit import plan_tools
from volery.plans.logbook import Logbook
from volery.plans.posts import post_of
from volery.plans.publishing import Publisher
from volery.plans.report import write_evidence
from volery.plans.state import Stage
from volery.plans.telling import call_for_answer
from volery.plans.workshop import Workshop
from volery.records.errors import Refused, StoreError, UsageError
from volery.records.suggest import nearest
from volery.swarm.swarm import Swarm


class Conductor:
    def __init__(self, swarm: Swarm) -> None:
        self.swarm, self.book = swarm, Logbook(swarm)
        self.state = self.book.state
        self._crew, self.door = Crew(self.book), Door(self.book)
        self._running: dict[Job, asyncio.Task[None]] = {}
        swarm.services.role_of = partial(post_of, self.book)
        swarm.services.tools |= {tool.spec.name: tool for tool in plan_tools(self.book, self.door)}

    def bind(self, contract: Contract, bases: dict[str, str]) -> None:
        """For the operator alone: to begin, or to amend."""
        self.book.record(j.Contracted(contract, bases))

    def answer(self, id: str | None, text: str) -> None:
        """For the operator alone. Without an id, the answer is to the only open question."""
        open_ids = [escalation.id for escalation in self.state.open_escalations]
        id = id.upper() if id else open_ids[0] if len(open_ids) == 1 else ""
        if id not in open_ids:
            hint = nearest(id, open_ids) or f" Open: {', '.join(open_ids) or 'none'}."
            raise UsageError((f"{id} is not open." if id else "Name the question.") + hint)
        self.book.record(j.Answered(id, text))

    async def conduct(self) -> str:
        """Returns the completion report. Raises Paused."""
        halting = asyncio.create_task(self.swarm.halted.wait())
        halting.add_done_callback(lambda _: self.book.stir())
        try:
            await self._take_up()
            while not self.state.is_finished:
                await self._step()
        except (UsageError, Refused, OSError) as error:  # trouble with the machine, not a task
            raise self.swarm.pause(self.book.redacted(str(error))) from None
        finally:
            for task in (halting, *self._running.values()):
                task.cancel()
            await asyncio.gather(halting, *self._running.values(), return_exceptions=True)
            with suppress(StoreError):
                await self.swarm.store.latest.wait()
            report = write_evidence(self.swarm.store.read, self.book.evidence)
        return report

    async def _take_up(self) -> None:
        swarm, contract = self.swarm, self.state.contract
        pool = tuple(account.name for account in swarm.services.runners.pool.accounts)
        if (regranted := contract.regranted(pool, swarm.services.grants)) != contract:
            self.bind(regranted, {})
        self._crew.dismiss_strays()
        if not self._crew.lanes_can_write() and self.state.at(Stage.WAITING, Stage.WORKING):
            remedy = regranted.flag_to_add("write", "shell", "merge")
            raise swarm.pause("No lane is allowed to change a file.", remedy)
        if self.book.release_folder.exists():  # it has the branch checked out
            branch = await self.book.branch_in(contract.own.repo)
            await (await Publisher(self.book, branch).checkout()).discard()

    async def _step(self) -> None:
        swarm, state, now = self.swarm, self.state, time.time()
        swarm.check_running()
        for job in [job for job, task in self._running.items() if task.done()]:
            self._running.pop(job).result()
        if entry := agenda.next_entry(state, now, swarm.services.roster.main.swarm.max_concurrent):
            self.book.record(entry)
            if isinstance(entry, j.Stalled):
                calls = (call_for_answer(swarm.id, one) for one in state.open_escalations)
                raise swarm.pause("\n".join((entry.reason, *calls)), entry.remedy)
            return
        self._crew.dismiss_strays()
        for job in agenda.jobs(state, now):
            if job.do is Do.WAKE:
                self._crew.wake(job.who)
                return
            if job == Job(Do.LAUNCH, LEAD):  # at once, before anyone outside can claim it too
                self._crew.launch(LEAD)
                return
            if job not in self._running:
                self._running[job] = asyncio.create_task(self._do(job))
                self._running[job].add_done_callback(lambda _: self.book.stir())
        deadline = agenda.next_deadline(state, now)
        with suppress(TimeoutError):
            async with asyncio.timeout(deadline and deadline - now):
                await self.book.change()

    async def _do(self, job: Job) -> None:
        book, who = self.book, job.who
        if job.do is Do.ATTEND:
            await self._crew.attend(who, job.turn)
            return
        workshop = Workshop(book, await book.branch_in(self.state.repo_of(who)), who)
        match job.do:
            case Do.LAUNCH:
                await workshop.prepare()
                self._crew.launch(who)
            case Do.CHECK:
                book.record(await workshop.check(self._crew.review))
            case Do.LAND:
                book.record(await workshop.land())
            case Do.CLEAR:
                book.record(await workshop.clear())
