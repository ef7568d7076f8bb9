"""The lead and the lanes are sessions of the swarm, and each of their turns is a child."""

import sys

from msgspec.structs import replace

from volery.plans import briefs
from volery.plans import journal as j
from volery.plans.branches import Change
from volery.plans.journal import LEAD
from volery.plans.kit import READING, tools_of
from volery.plans.logbook import GROUP, Logbook
from volery.plans.state import Stage
from volery.records import events
from volery.records.children import Child, Session, Status, Task
from volery.swarm.admission import digest
from volery.swarm.groups import Group
from volery.tools.protocol import Effect

_REVIEWERS = 3
_REVIEW = {
    "type": "object",
    "properties": {
        "approved": {"type": "boolean"},
        "findings": {"type": "array", "items": {"type": "string"}},
    },
    "required": ["approved", "findings"],
}


class Crew:
    def __init__(self, book: Logbook) -> None:
        self._book, self._state, self._swarm = book, book.state, book.swarm
        self._swarm.log.watchers.append(self._hear)

    def launch(self, who: str) -> None:
        swarm = self._swarm
        key = f"plan:{swarm.id}:{who}:{self._state.launches + 1}"
        swarm.sessions.keep(Session(key, swarm.root.key, 1, self._task(who)))
        self._book.record(j.Launched(who, key))

    def wake(self, who: str) -> None:
        swarm, state, task = self._swarm, self._state, self._task(who)
        task.prompt = briefs.next_message(state, who)
        if who == LEAD and (capacity := self._capacity(who)):
            task.prompt += f"\n\nYour own {capacity}"
        order = swarm.orders.make(task, swarm.root, swarm.sessions.get(state.members[who].session))
        run = swarm.spawn(order, f"turn:{who}:{state.turns + 1}", self._group(who))
        self._book.record(j.Woken(who, run.child.run_id))

    async def attend(self, who: str, turn: str) -> None:
        child = self._swarm.child(turn)
        assert child
        await self._until_ended(child)
        if who not in self._state.members or self._state.members[who].turn != turn:
            return
        assert child.outcome
        if child.status is Status.DONE:
            self._book.record(j.Rested(who, self._capacity(who)))
        else:
            trouble = f"Its turn ended as {child.status}: {child.outcome.error}"
            self._book.record(j.Left(who, trouble))

    async def review(self, task: str, change: Change, diff: str, verdict: j.Verdict) -> j.Verdict:
        """The same question gets the same answer: it is neither paid for nor gambled on twice."""
        swarm, brief = self._swarm, briefs.review_brief(self._state, task, change, diff, verdict)
        asked = Task(
            prompt=self._book.redacted(brief),
            instructions=briefs.instructions("reviewer"),
            agent_id=swarm.root.traits.agent_id,
            workspace=str(self._book.folder_of(task)),
            tools=READING,
            schema=_REVIEW,
            label=f"review {task}",
            phase="reviews",
        )
        for number in range(_REVIEWERS):
            origin = f"review:{task}:{digest(asked.prompt, diff)}:{number}"
            child = swarm.find(origin)
            if not child:
                order = swarm.orders.make(asked, swarm.root)
                child = swarm.spawn(order, origin, self._group(task)).child
            await self._until_ended(child)
            assert child.outcome
            if child.status is Status.DONE:
                verdict.reviewer, verdict.findings = child.run_id, child.outcome.value["findings"]
                if not child.outcome.value["approved"]:
                    verdict.failure = "\n- ".join(("The reviewer objects:", *verdict.findings))
                return verdict
            failure = f"{_REVIEWERS} reviewers in a row failed. {child.outcome.error}"
        return j.Verdict(failure=failure, is_beyond_lane=True)

    def dismiss_strays(self) -> None:
        turns = {member.turn for member in self._state.members.values()}
        checking = self._state.at(Stage.CHECKING)
        for run_id, run in self._swarm.live.items():
            kind, who, _ = run.child.origin.split(":", 2)
            if run_id not in turns and not (kind == "review" and who in checking):
                run.kill("It was superseded.")

    def lanes_can_write(self) -> bool:
        box = self._swarm.toolbox(self._swarm.root, self._swarm.root.traits)
        return any(box.tools[name].effect in (Effect.WRITE, Effect.SHELL) for name in box.allowed)

    def _task(self, who: str) -> Task:
        state, agent_id = self._state, self._swarm.root.traits.agent_id
        folder = self._book.evidence if who == LEAD else self._book.folder_of(who)
        if who == LEAD or state.tasks[who].is_cleared:
            folder.mkdir(parents=True, exist_ok=True)
        return Task(
            instructions=briefs.instructions("lead" if who == LEAD else "lane"),
            agent_id=agent_id,
            workspace=str(folder),
            tools=tools_of(self._book, who),
            label=who,
            phase="lead" if who == LEAD else "lanes",
            placement=None if who == LEAD else state.contract.tasks[who].placement,
        )

    def _group(self, who: str) -> Group:
        """The lead has its own, so that it never queues behind the lanes."""
        swarm = self._swarm
        group = swarm.group(LEAD if who == LEAD else GROUP, swarm.root)
        # The contract bounds a plan's children, which the default caps would only cut short.
        total = swarm.header.grant.max_total or sys.maxsize
        group.limits = replace(
            group.limits, max_children_per_group=sys.maxsize, max_total_per_group=total
        )
        return group

    async def _until_ended(self, child: Child) -> None:
        if run := self._swarm.live.get(child.run_id):
            await self._swarm.first_end([run])

    def _capacity(self, who: str) -> str:
        pool, name = self._swarm.services.runners.pool, self._state.members[who].account
        return next((str(pool.standing(one)) for one in pool.accounts if one.name == name), "")

    def _hear(self, event: events.Event) -> None:
        match event:
            case events.Started(run_id=run_id) if run := self._swarm.live.get(run_id):
                account = run.child.account or event.model
                for who, member in self._state.members.items():
                    if member.turn == run_id and member.account != account:
                        self._book.record(j.Seated(who, account))
            case events.Measured():
                self._book.record(j.Observed(f"@{event.account} is {event.verdict}"))
            case events.Sleeping():
                self._book.record(j.Observed(event.reason, event.until))
