"""What being a plan's lead, lane or reviewer means for a child's accounts and handoffs."""

from pathlib import Path

from volery.accounts.picking import Wish
from volery.plans import acts, briefs
from volery.plans import journal as j
from volery.plans.contract import Words
from volery.plans.journal import LEAD, VOLERY
from volery.plans.logbook import Logbook
from volery.records.children import Attempt
from volery.records.errors import Paused
from volery.records.handoffs import Heading, Packet
from volery.swarm.roles import Role
from volery.swarm.runs import Run


def post_of(book: Logbook, run: Run) -> Role:
    """A child's origin is `review:TASK:…`, or `turn:ADDRESS:…`."""
    kind, who, _ = run.child.origin.split(":", 2)
    return (_Reviewer if kind == "review" else _Lead if who == LEAD else _Lane)(run, book, who)


class _Post(Role):
    def __init__(self, run: Run, book: Logbook, who: str) -> None:
        super().__init__(run)
        self._book, self._state, self._who = book, book.state, who

    def heading(self) -> Heading:
        state = self._state
        return Heading(
            plan=self.run.swarm.id,
            contract_id=state.contract.hash,
            task=self._who,
            step=self.run.child.label or "",
            lead=state.lead.session if state.lead else None,
            epoch=state.epoch,
        )

    def folder(self) -> Path:
        return self._book.evidence / "handoff"

    def stuck(self, reason: str, remedy: str | None = None) -> Paused:
        if not any(e.act.kind == "C7" for e in self._state.open_escalations):
            question = acts.Escalate("C7", reason[: acts.MAX_MESSAGE])
            self._book.record(j.Acted(VOLERY, self._state.epoch, question))
        return super().stuck(reason, remedy)

    @property
    def _pool(self) -> Words:
        """A child plan's may be narrower than the swarm's."""
        return self._state.contract.terms_of(self._who).pool


class _Member(_Post):
    answers_in_words = False

    def accepted(self, attempt: Attempt, packet: Packet) -> None:
        member, child = self._state.members.get(self._who), self.run.child
        left = self.run.swarm.store.read.attempts(child.number)[-1].handoff
        if member and member.turn == child.run_id and left and left.packet:
            route = (attempt.account, left.packet, packet.reason)
            self._book.record(j.Succeeded(self._who, attempt.number, *route))


class _Lead(_Member):
    is_lead = True

    def wish(self) -> Wish:
        return Wish(prefer=self._state.succession())

    def heading(self) -> Heading:
        state, heading = self._state, super().heading()
        heading.lanes = [
            {"task": task, "stage": state.tasks[task].stage, "account": member.account}
            for task, member in state.lanes.items()
        ]
        return heading

    def brief(self) -> str:
        return briefs.lead_brief(self._state)


class _Lane(_Member):
    moves_when_low = True

    def __init__(self, run: Run, book: Logbook, who: str) -> None:
        super().__init__(run, book, who)
        terms = book.state.contract.terms_of(who)
        self.env, self.may_use_network = terms.env, "network" in terms.allow

    def wish(self) -> Wish:
        return Wish(among=self._pool, exclude=[self._state.lead_account or ""])

    def brief(self) -> str:
        return briefs.takeover_brief(self._state, self._who, self.run.task.prompt)


class _Reviewer(_Post):
    def wish(self) -> Wish:
        lane, pool = self._state.members.get(self._who), self.run.swarm.services.runners.pool
        vendors = {one.vendor for one in pool.accounts if lane and one.name == lane.account}
        return Wish(among=self._pool, shun_vendors=vendors)
