"""A plan as people see it: in `plan status`, the report and the Control UI."""

from volery.plans import journal as j
from volery.plans import letters
from volery.plans.acts import CLASSES
from volery.plans.branches import branch_of
from volery.plans.journal import LEAD
from volery.plans.state import Escalation, Stage, State
from volery.plans.telling import Kind, evidence, told
from volery.plans.transitions import apply
from volery.records.base import Record
from volery.records.errors import UsageError
from volery.records.swarms import SwarmKind, SwarmStatus
from volery.store.reading import SwarmReader


class TaskView(Record):
    id: str
    title: str
    repo: str
    stage: Stage
    after: tuple[str, ...]
    checks: int
    branch: str | None
    """The lane's own, until its work has landed."""
    commit: str | None
    evidence: str | None
    failure: str | None


class LaneView(Record):
    task: str
    account: str | None
    session_key: str
    run_id: str | None
    """Of the turn that is under way."""


class LeadRecord(Record):
    session_key: str | None
    """None between two leads, and at the end."""
    account: str | None
    outside: bool
    epoch: int
    succession: list[str]
    lanes: list[LaneView]


class HandoffView(Record):
    who: str
    epoch: int
    reason: str
    account: str | None
    packet: str | None
    """None for a takeover, where the new lead rebuilt the state from the plan."""


class EscalationView(Record, rename={"kind": "class"}):
    id: str
    kind: str
    meaning: str
    task: str | None
    by: str
    question: str
    open: bool
    answer: str | None


class JournalRow(Record):
    at: float
    type: Kind
    text: str


class PlanView(Record):
    id: str
    title: str
    status: SwarmStatus
    reason: str | None
    contract: str
    allow: tuple[str, ...]
    pool: tuple[str, ...]
    repo: str
    branch: str
    lead: LeadRecord
    tasks: list[TaskView]
    handoffs: list[HandoffView]
    escalations: list[EscalationView]
    decisions: list[str]
    published: list[str]
    failed_publications: list[str]
    journal: list[JournalRow]


def read_view(reader: SwarmReader) -> PlanView:
    header = reader.header()
    if header.kind is not SwarmKind.PLAN:
        raise UsageError(f"{header.id} is not a plan. Try `volery show {header.id}`.")
    state, rows, handoffs, failed_publications = State(), [], [], []
    for entry in j.entries_of(reader.events()):
        apply(state, entry)
        if words := told(state, entry):
            rows.append(JournalRow(entry.at, *words))
        if isinstance(entry, j.Succeeded):
            handoffs.append(
                HandoffView(entry.who, state.epoch, entry.reason, entry.account, entry.packet)
            )
        elif isinstance(entry, j.Launched) and entry.who == LEAD and state.epoch > 1:
            handoffs.append(HandoffView(LEAD, state.epoch, "takeover", None, None))
        elif isinstance(entry, j.Observed) and entry.is_failed_publication:
            failed_publications.append(entry.text)
    contract = state.contract
    return PlanView(
        id=header.id,
        title=contract.title,
        status=header.status,
        reason=header.halt.reason if header.halt else None,
        contract=contract.hash,
        allow=contract.own.allow,
        pool=contract.own.pool,
        repo=contract.own.repo,
        branch=branch_of(header.id),
        lead=_lead(state),
        tasks=[_task(state, header.id, task) for task in state.tasks],
        handoffs=handoffs,
        escalations=[*map(_escalation, state.escalations.values())],
        decisions=state.decisions,
        published=[*map(letters.publication, state.published)],
        failed_publications=failed_publications,
        journal=rows,
    )


def _lead(state: State) -> LeadRecord:
    lead = state.lead
    return LeadRecord(
        session_key=lead.session if lead else None,
        account=lead.account if lead else None,
        outside=bool(lead and lead.is_outside),
        epoch=state.epoch,
        succession=[] if state.is_finished else state.succession(),
        lanes=[
            LaneView(task, lane.account, lane.session, lane.turn)
            for task, lane in state.lanes.items()
        ],
    )


def _task(state: State, plan: str, id: str) -> TaskView:
    task, progress = state.contract.tasks[id], state.tasks[id]
    has_landed = progress.stage is Stage.MERGED
    return TaskView(
        id=id,
        title=task.title,
        repo=state.repo_of(id),
        stage=progress.stage,
        after=task.after,
        checks=progress.checks,
        branch=branch_of(plan, id) if progress.is_dispatched and not has_landed else None,
        commit=progress.commit if has_landed else None,
        evidence=evidence(progress.verdict) if progress.verdict else None,
        failure=progress.failure or None,
    )


def _escalation(one: Escalation) -> EscalationView:
    act = one.act
    about = (one.id, act.kind, CLASSES[act.kind], act.task or None)
    return EscalationView(*about, one.by, act.question, one.is_open, one.answer)
