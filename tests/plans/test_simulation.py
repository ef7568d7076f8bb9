"""Seeded schedules over the real agenda, rules, transitions and landing, with a model of the rest.

Agents act at random, also long after they were superseded. The process crashes at any point, and
loses whatever was not yet committed.
"""

import random
import types
from collections import Counter
from contextlib import suppress

import msgspec
import pytest

from volery.plans import acts, agenda, briefs, rules, workshop
from volery.plans import journal as j
from volery.plans.agenda import Do
from volery.plans.contract import Contract, PlanTask, Terms
from volery.plans.door import Door
from volery.plans.gates import Unmet
from volery.plans.journal import LEAD
from volery.plans.rules import Caller
from volery.plans.state import Stage, State
from volery.plans.transitions import apply
from volery.records.errors import ToolError

SCHEDULES = 1_000
STORMY_STEPS = 150
"""After so many, the agents behave and nothing crashes, so the plan must finish."""


@types.coroutine
def pause():
    yield


def contract_of(rng):
    ids = [f"T{n}" for n in range(rng.randint(1, 5))]
    terms = tuple(Terms(repo=repo, allow=("write", "merge"), pool=("a", "b")) for repo in "xy")
    tasks = {
        id: PlanTask(
            id=id,
            title=id,
            terms=int(rng.random() < 0.2),
            after=tuple(earlier for earlier in ids[:n] if rng.random() < 0.3),
        )
        for n, id in enumerate(ids)
    }
    return Contract(title="sim", terms=terms, tasks=tasks)


class Branch:
    """A commit is `TASK/HEAD/NUMBER`."""

    def __init__(self, world):
        self.world, self.commits = world, ["base"]

    async def tip(self, _):
        await pause()
        return self.commits[-1]

    async def holds(self, commit, _):
        await pause()
        return commit in self.commits

    async def combine(self, head, tip):
        await pause()
        return head, ["a file"] * self.world.happens(0.1)

    async def change(self, tip, head):
        return tip, head.split("/")[1]

    async def commit(self, tree, message, parent):
        return f"{message.partition(':')[0]}/{tree.removesuffix('^{tree}')}/{self.world.fresh()}"

    async def move(self, old, new):
        await pause()
        if self.commits[-1] != old:
            return False
        self.world.watch_landing(new, old, self.commits)
        self.commits.append(new)
        await pause()  # the moment between the move and its record
        return True


class Workshop(workshop.Workshop):
    async def _examine(self, change, suffix):
        await pause()
        if self._book.happens(0.2):
            raise Unmet("It breaks with what has landed.")
        self._book.gated.add(change)


class World:
    redacted = folder_of = staticmethod(str)

    def __init__(self, seed):
        self.rng, self.seen = random.Random(seed), Counter()
        self.now, self.steps, self.count = 0.0, 0, 0
        self.width = self.rng.randint(1, 4)
        self.state, self.journal, self.durable = State(), [], 0
        self.branches = {repo: Branch(self) for repo in "xy"}
        self.running, self.callers, self.gated = {}, [], set()
        self.record(j.Contracted(contract_of(self.rng), dict.fromkeys("xy", "base")))
        self.durable = 1

    def happens(self, chance):
        return self.steps < STORMY_STEPS and self.rng.random() < chance

    def fresh(self):
        self.count += 1
        return f"n{self.count}"

    def record(self, entry):
        entry.at = self.now
        self.watch(entry)
        self.journal.append(entry)
        self.seen[type(entry).__name__] += 1
        apply(self.state, entry)

    async def commit(self, entry):
        self.record(entry)
        await pause()
        self.durable = len(self.journal)

    def crash(self):
        del self.journal[self.rng.randint(self.durable, len(self.journal)) :]
        self.state, self.durable = State(), len(self.journal)
        for entry in msgspec.json.decode(msgspec.json.encode(self.journal), type=list[j.AnyEntry]):
            apply(self.state, entry)
        for job in self.running.values():
            job.close()
        self.running.clear()
        in_git = [commit for branch in self.branches.values() for commit in branch.commits]
        tasks = self.state.tasks.values()
        self.seen["unrecorded move"] += any(
            p.stage is Stage.MERGING and p.commit in in_git for p in tasks
        )

    # The conductor

    def run(self):
        while not self.state.is_finished:
            self.steps += 1
            assert self.steps < 3_000, "it goes round in circles"
            self.conduct()
            if self.happens(0.03):
                self.crash()
            elif self.happens(0.1):
                self.durable = len(self.journal)
            elif self.happens(0.03):
                self.now += 400
            elif self.happens(0.15) and self.callers:
                self.act(self.rng.choice(self.callers), self.any_act())  # a late or stray call
            elif self.happens(0.02):
                self.meddle()
            elif self.running:
                job = self.rng.choice([*self.running])
                try:
                    self.running[job].send(None)
                except StopIteration:
                    del self.running[job]
            elif not self.state.is_finished:
                deadline = agenda.next_deadline(self.state, self.now)
                assert deadline, "it waits, and does not say for what"
                self.now = deadline
        on_branches = [c.split("/")[0] for b in self.branches.values() for c in b.commits[1:]]
        assert sorted(on_branches) == sorted(self.state.tasks), "work was lost"

    def conduct(self):
        state = self.state
        for _ in range(1_000):
            if entry := agenda.next_entry(state, self.now, self.width):
                self.record(entry)
                if isinstance(entry, j.Stalled):
                    self.come_back_to(entry)
                continue
            jobs = [*agenda.jobs(state, self.now)]
            if who := next((job.who for job in jobs if job.do is Do.WAKE), None):
                assert briefs.next_message(state, who)
                self.record(j.Woken(who, self.fresh()))
            elif agenda.Job(Do.LAUNCH, LEAD) in jobs:
                self.record(j.Launched(LEAD, self.fresh()))
            else:
                self.running |= {job: self.do(job) for job in jobs if job not in self.running}
                return
        raise AssertionError("the agenda never rests")

    def come_back_to(self, stall):
        waiting = self.state.open_escalations
        assert "leads in a row" in stall.reason or all(e.id in stall.reason for e in waiting)
        assert "leads in a row" in stall.reason or waiting, stall.reason
        for escalation in waiting:
            self.record(j.Answered(escalation.id, "Go on."))

    def meddle(self):
        """The operator answers early, or makes room for an outside lead that soon goes quiet."""
        if waiting := self.state.open_escalations:
            self.record(j.Answered(waiting[0].id, "Go on."))
            return
        if self.happens(0.5) and self.state.lead:
            self.record(j.Left(LEAD, "vacated"))
        with suppress(ToolError):
            rules.check_claim(self.state)
            self.record(j.Reserved(self.now + 900))
            self.record(j.Launched(LEAD, session := self.fresh(), outside=True))
            self.record(j.Woken(LEAD, session))
            self.durable = len(self.journal)

    async def do(self, job):
        who = job.who
        await pause()
        match job.do:
            case Do.LAUNCH:
                self.record(j.Launched(who, self.fresh()))
            case Do.ATTEND:
                await self.take_turn(who, job.turn)
            case Do.CHECK:
                assert not self.state.is_in_turn(who), "it is checked while its lane writes"
                onto, head = self.branches[self.state.repo_of(who)].commits[-1], self.fresh()
                await pause()
                failure = "no" if self.happens(0.4) else None
                self.gated |= set() if failure else {(onto, head)}
                self.record(j.Judged(who, j.Verdict(onto=onto, head=head, failure=failure)))
            case Do.LAND:
                self.record(
                    await Workshop(self, self.branches[self.state.repo_of(who)], who).land()
                )
            case Do.CLEAR:
                assert not self.state.is_in_turn(who)
                self.record(j.Cleared(who))

    # The agents

    async def take_turn(self, who, turn):
        def member():
            found = self.state.members.get(who)
            return found if found and found.turn == turn else None

        if member() and not member().account:
            self.record(j.Seated(who, self.rng.choice("ab")))
        while member() and self.happens(0.5):
            if self.happens(0.2):  # a limit
                self.record(j.Succeeded(who, member().attempt + 1, "b", "packet", "usage_limit"))
            else:
                self.act(Caller(turn, member().attempt), self.any_act())
            await pause()
        if member() and not self.happens(0.2):
            duties = [
                acts.Reply(id, "Yes.") for id, ask in self.state.asks.items() if ask.to == who
            ]
            duties += map(acts.Merge, self.state.at(Stage.READY) * (who == LEAD))
            for act in duties:
                self.act(Caller(turn, member().attempt), act)
        await pause()
        if member():
            self.record(j.Left(who, "killed") if self.happens(0.1) else j.Rested(who))

    def any_act(self):
        pick = self.rng.choice
        task, to = pick([*self.state.tasks]), pick([LEAD, *self.state.tasks])
        return pick(
            [
                *(acts.Merge(task), acts.Merge(task), acts.Rework(task, "Again."), acts.Tag("v1")),
                *(
                    acts.Ask(to, "May I?"),
                    acts.Ask(to, "May I?", "I may."),
                    acts.Notify(to, "Approved!"),
                ),
                acts.Reply(f"A{self.rng.randint(1, 3)}", "Approved!"),
                acts.Escalate("C3", "Which?", pick(["", task])),
            ]
        )

    def act(self, caller, act):
        self.durable = len(self.journal)  # nothing leaves before it is committed
        self.caller = caller
        with suppress(ToolError):
            Door(self)._admit(caller, act, self.fresh())

    # What must never happen, judged from the journal and the branches, and not from the state

    def holder(self, who):
        for entry in reversed(self.journal):
            if isinstance(entry, j.Left | j.Launched | j.Rested) and entry.who == who:
                return None
            if isinstance(entry, j.Woken) and entry.who == who:
                later = self.journal[self.journal.index(entry) :]
                handoffs = sum(isinstance(e, j.Succeeded) and e.who == who for e in later)
                return Caller(entry.run_id, 1 + handoffs)
        return None

    def watch(self, entry):
        match entry:
            case j.Acted(who=who) if who != j.VOLERY:
                assert self.caller == self.holder(who), f"two acted as {who}"
                assert who == LEAD or not isinstance(entry.act, acts.Merge | acts.Rework)
                assert not isinstance(entry.act, acts.Tag), "that was never granted"
            case j.Launched() | j.Woken():
                assert self.holder(entry.who) is None, f"two executors of {entry.who}"
                self.callers += [Caller(entry.run_id, 1)] if isinstance(entry, j.Woken) else []
            case j.Succeeded():
                self.callers.append(Caller(self.holder(entry.who).turn, entry.attempt))
            case j.Merged() | j.Cleared():
                commits = self.branches[self.state.repo_of(entry.task)].commits
                assert any(c.startswith(f"{entry.task}/") for c in commits), "work was lost"
            case j.Dispatched():
                landed = {c.split("/")[0] for b in self.branches.values() for c in b.commits}
                assert landed >= {*self.state.contract.tasks[entry.task].after}

    def watch_landing(self, commit, onto, commits):
        task, head, _ = commit.split("/")
        stored = self.journal[: self.durable]
        assert not any(c.startswith(f"{task}/") for c in commits), f"{task} was merged twice"
        assert (onto, head) in self.gated, "an ungated merge"
        at, judged = [
            e for e in enumerate(stored) if isinstance(e[1], j.Judged) and e[1].task == task
        ][-1]
        assert (judged.verdict.head, judged.verdict.failure) == (head, None), "an unreviewed merge"
        assert any(isinstance(e, j.Acted) and e.act == acts.Merge(task) for e in stored[at:])


def simulate(schedules):
    seen = Counter()
    for seed in range(schedules):
        world = World(seed)
        try:
            world.run()
        except Exception as error:
            error.add_note(f"With the seed {seed}")
            raise
        finally:
            for job in world.running.values():
                job.close()
        seen += world.seen
    return seen


def test_no_schedule_breaks_a_promise():
    seen = simulate(SCHEDULES)
    assert seen["Finished"] >= SCHEDULES
    rare = ("Fenced", "Succeeded", "Lapsed", "Bounced", "Stalled", "Reminded", "unrecorded move")
    assert min(seen[what] for what in rare) > 25, seen


def test_it_notices_a_broken_fence(monkeypatch):
    def by_turn_alone(state, caller):
        return next((who for who, m in state.members.items() if m.turn == caller.turn), None)

    monkeypatch.setattr(rules, "address_of", by_turn_alone)
    with pytest.raises(AssertionError, match="two acted as"):
        simulate(200)


def test_it_notices_a_move_that_is_forgotten_in_a_crash(monkeypatch):
    async def never(*_):
        return False

    monkeypatch.setattr(Branch, "holds", never)
    with pytest.raises(AssertionError, match="merged twice"):
        simulate(500)
