"""The completion report, and the evidence that is left in `analysis_results`."""

from contextlib import suppress
from pathlib import Path

import msgspec

from volery.plans.letters import quoted
from volery.plans.state import Stage
from volery.plans.view import EscalationView, HandoffView, PlanView, TaskView, read_view
from volery.store.reading import SwarmReader


def report_of(view: PlanView, evidence: Path) -> str:
    landed = sum(task.stage is Stage.MERGED for task in view.tasks)
    sections = {
        "Tasks": [_task(view, task) for task in view.tasks],
        "Handoffs and successions": [*map(_handoff, view.handoffs)],
        "Escalations": [*map(_escalation, view.escalations)],
        "Decisions": view.decisions,
        "Published": view.published,
        "Failed tries to publish": [*map(quoted, view.failed_publications)],
    }
    parts = [
        f"# {view.title}",
        f"{landed:,} of {len(view.tasks):,} tasks have landed on `{view.branch}`, "
        f"under the contract {view.contract[:12]}. The evidence is in {evidence}",
    ]
    for title, items in sections.items():
        rows = (f"- {item}".replace("\n", "\n  ") for item in items)
        parts += [f"## {title}", "\n".join(rows)] * bool(items)
    return "\n\n".join(parts) + "\n"


def write_evidence(reader: SwarmReader, folder: Path) -> str:
    """Returns the report. The files are copies of what the store holds, so they may be missed."""
    view = read_view(reader)
    report = report_of(view, folder)
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "report.md").write_text(report, encoding="utf-8")
        (folder / "journal.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(view.journal))
    return report


def _task(view: PlanView, task: TaskView) -> str:
    is_elsewhere = task.repo != view.repo
    where = f"landed as {task.commit[:10]}" if task.commit else f"is {task.stage}"
    where += f" on `{task.branch}`" * bool(task.branch)
    where += f" in {Path(task.repo).name}/{view.id}" * is_elsewhere
    detail = task.evidence or (task.failure and quoted(task.failure))
    return f"{task.id} ({task.title}) {where}." + f"\n{detail}" * bool(detail)


def _handoff(handoff: HandoffView) -> str:
    if not handoff.packet:
        return f"Epoch {handoff.epoch}: a new lead took over, and rebuilt the state from the plan."
    return (
        f"Epoch {handoff.epoch}: {handoff.who} went on at @{handoff.account} "
        f"({handoff.reason}), with the packet {handoff.packet}"
    )


def _escalation(one: EscalationView) -> str:
    end = "It is open." if one.open else "It passed."
    end = end if one.answer is None else f"The operator answered:\n{quoted(one.answer)}"
    return f"{one.id}, {one.kind} {one.meaning}, from {one.by}:\n{quoted(one.question)}\n\n{end}"
