import re
from functools import partial
from pathlib import Path

import click

from volery.cli.closing import conclude, describe
from volery.cli.fences import unfenced
from volery.cli.foreground import detach, drive
from volery.cli.launch import FAILED, with_gateway
from volery.cli.options import grant_options, id_option, json_option, text_or_input
from volery.cli.terminal import one_line, print_json, print_table, print_text, say
from volery.gateway import plans
from volery.gateway.gateway import Gateway, new_header
from volery.plans.logbook import evidence_of
from volery.plans.report import report_of
from volery.plans.telling import grants
from volery.records.errors import UsageError
from volery.records.swarms import Grant, SwarmKind, SwarmStatus

plan_file = click.argument("path", metavar="PLAN.md", type=Path)
# An ID may be written REPO/ID.
plan_id = click.argument("plan", metavar="ID", type=lambda name: name.rpartition("/")[2])


@click.group("plan")
def command() -> None:
    """Run tasks with gates on a git repository, with nobody watching."""


@command.command()
@click.argument("goal", type=text_or_input)
@click.option("--out", type=Path, default="PLAN.md", metavar="FILE", show_default=True)
@id_option
@grant_options
@with_gateway
async def new(gateway: Gateway, goal: str, out: Path, swarm_id: str | None, grant: Grant) -> int:
    """Have a model read the repository and draft a plan."""
    if not goal.strip():
        raise UsageError("The goal is empty.")
    if out.exists() or not out.parent.is_dir():
        raise UsageError(f"{out} exists, or its folder does not. Choose another --out.")
    header = new_header(swarm_id, SwarmKind.ASK, one_line(goal, 80), grant)
    await drive(gateway.create(header), partial(plans.begin_draft, goal))
    summary = gateway.archive.summary(header.id)
    if summary.status is not SwarmStatus.DONE:
        return conclude(gateway.archive, summary, as_json=False)
    say(describe(gateway.archive, summary))
    out.write_text(unfenced(summary.value).strip() + "\n", encoding="utf-8")
    say(f"Wrote {out}. It is a model's draft: read it, and then `volery plan check {out}`")
    say(grants(plans.load_contract(gateway, out, grant)))
    return 0


@command.command()
@plan_file
@grant_options
@json_option
@with_gateway
async def check(gateway: Gateway, path: Path, grant: Grant, as_json: bool) -> int:
    """Read a plan, and try its set-up and gates in a fresh checkout. Nothing is spent."""
    contract, findings = plans.load_contract(gateway, path, grant), []
    say(grants(contract))
    async for finding in plans.try_out(gateway, contract, grant):
        findings.append(finding)
        if not as_json:
            print_text(f"{'problem' if finding.is_problem else 'note'}: {finding.text}")
    if as_json:
        print_json(findings)
    return FAILED * any(finding.is_problem for finding in findings)


@command.command()
@plan_file
@click.option("--detach", "detached", is_flag=True, help="Hand the plan to `volery serve`.")
@click.option("--outside-lead", is_flag=True, help="Keep the lead for a claim over MCP.")
@id_option
@grant_options
@json_option
@with_gateway
async def run(
    gateway: Gateway,
    path: Path,
    detached: bool,
    outside_lead: bool,
    swarm_id: str | None,
    grant: Grant,
    as_json: bool,
) -> int:
    """Run a plan. Its work lands on the branch volery/ID."""
    start = await plans.prepare(gateway, swarm_id, path, grant, outside_lead=outside_lead)
    say(grants(start.contract))
    if detached:
        return await detach(gateway, start.header, start.begin, as_json)
    summary = await drive(gateway.create(start.header), start.begin)
    return conclude(gateway.archive, summary, as_json)


@command.command()
@plan_id
@plan_file
@grant_options
@json_option
@with_gateway
async def amend(gateway: Gateway, plan: str, path: Path, grant: Grant, as_json: bool) -> int:
    """Put a new contract in the place of a paused plan's, and go on."""
    start = await plans.prepare_amendment(gateway, plan, path, grant)
    say(grants(start.contract))
    summary = await drive(gateway.reopen(plan, start.header.grant), start.begin)
    return conclude(gateway.archive, summary, as_json)


@command.command()
@plan_id
@json_option
@with_gateway
async def status(gateway: Gateway, plan: str, as_json: bool) -> None:
    """Show the tasks, the lead, and the questions that wait for you."""
    view = plans.plan_view(gateway.archive, plan)
    if as_json:
        return print_json(view)
    lead, lanes = view.lead, {lane.task: lane.account for lane in view.lead.lanes}
    who = "outside" if lead.outside else f"@{lead.account}" if lead.account else "none"
    deputy = f", deputy @{lead.succession[0]}" if lead.succession else ""
    print_text(f"{view.id} {view.status} · {view.branch} · lead {who}, epoch {lead.epoch}{deputy}")
    rows = [[t.id, t.stage, lanes.get(t.id) or "", one_line(t.title, 60)] for t in view.tasks]
    print_table([["TASK", "STAGE", "ACCOUNT", "TITLE"], *rows])
    for one in (escalation for escalation in view.escalations if escalation.open):
        print_text(f"\n{one.id} ({one.kind} {one.meaning}): {one.question}")
        print_text(f"Answer with: volery plan answer {view.id} {one.id} 'your answer'")
    return None


@command.command()
@plan_id
@click.argument("words", metavar="[QUESTION] TEXT", nargs=-1, required=True, type=text_or_input)
@click.option("--no-resume", is_flag=True, help="Only store the answer.")
@json_option
@with_gateway
async def answer(
    gateway: Gateway, plan: str, words: tuple[str, ...], no_resume: bool, as_json: bool
) -> int:
    """Answer an escalation, and go on with the plan. A TEXT of - is read from the input."""
    escalation = words[0] if re.fullmatch(r"[Ee]\d+", words[0]) else None
    text = " ".join(words[bool(escalation) :])
    if await plans.answer(gateway, plan, escalation, text):
        say("The plan has your answer.")
    elif no_resume:
        say(f"The answer is stored. Go on with: volery resume {plan}")
    else:
        return conclude(gateway.archive, await drive(gateway.reopen(plan)), as_json)
    return 0


@command.command()
@plan_id
@with_gateway
async def vacate(gateway: Gateway, plan: str) -> None:
    """End a running plan's lead, so that your own session can claim it over MCP."""
    if await plans.request(gateway, plan, op="vacate") is None:
        raise UsageError(f"{plan} is not running.")


@command.command()
@plan_id
@json_option
@with_gateway
async def report(gateway: Gateway, plan: str, as_json: bool) -> None:
    """Print what landed, on what evidence, with every handoff, question and decision."""
    view = plans.plan_view(gateway.archive, plan)
    if as_json:
        return print_json(view)
    return print_text(report_of(view, evidence_of(gateway.home.swarm(plan))))


@command.command()
@id_option
@grant_options
@json_option
@with_gateway
async def drill(gateway: Gateway, swarm_id: str | None, grant: Grant, as_json: bool) -> int:
    """Prove handoff, handover and fencing on your own pool, in a scratch repository."""
    start = await plans.prepare_drill(gateway, swarm_id, grant)
    summary = await drive(gateway.create(start.header), start.begin)
    shown = plans.assess_drill(gateway, summary.id)
    say(describe(gateway.archive, summary))
    evidence = evidence_of(gateway.home.swarm(summary.id))
    if as_json:
        print_json({"id": summary.id, "shown": shown, "evidence": str(evidence)})
    else:
        print_table([["ok" if is_so else "FAILED", claim] for claim, is_so in shown.items()])
        say(f"The evidence is in {evidence}")
    return 0 if all(shown.values()) else FAILED
