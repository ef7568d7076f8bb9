"""Reading, beginning and steering a plan, whichever process owns it."""

import re
import secrets
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from volery.config.agents import Roster
from volery.config.loading import load_settings, settings_path
from volery.gateway.accounts import open_pool
from volery.gateway.archive import Archive
from volery.gateway.gateway import Gateway, new_header
from volery.gateway.owned import Owned
from volery.gateway.remote import ask_owner
from volery.host.git import Git
from volery.host.processes import Supervisor
from volery.plans import drill
from volery.plans.branches import base_of, branch_of
from volery.plans.briefs import instructions
from volery.plans.checking import Finding, check
from volery.plans.contract import Contract
from volery.plans.journal import entries_of
from volery.plans.kit import READING
from volery.plans.logbook import evidence_of
from volery.plans.outside import OutsideLead
from volery.plans.reading import read_plan
from volery.plans.view import PlanView, read_view
from volery.records.base import Json
from volery.records.children import Task
from volery.records.errors import OwnedError, UsageError
from volery.records.swarms import Grant, Header, SwarmKind
from volery.records.tilde import expanded
from volery.tools.policy import check_grants
from volery.tools.protocol import ToolContext

MAX_ANSWER = 100_000


class Start(NamedTuple):
    """A plan, or an amendment, that has been read and checked. Nothing of it is stored yet."""

    header: Header
    contract: Contract
    bases: dict[str, str]
    outside_lead: bool = False
    is_drill: bool = False

    def begin(self, owned: Owned) -> None:
        assert owned.plan
        owned.plan.bind(self.contract, self.bases)
        if self.outside_lead:
            OutsideLead(owned.plan).vacate()
        if self.is_drill:
            drill.Saboteur(owned.plan)


def load_contract(
    gateway: Gateway, path: Path, grant: Grant, before: Grant | None = None
) -> Contract:
    settings = load_settings(grant.config, gateway.environ)
    with open_pool(settings, gateway.environ, gateway.home, grant.pool) as pool:
        named = tuple(account.name for account in pool.accounts) if grant.pool else None
    check_grants(grant.allow or (), settings.mcp_servers)
    if not Roster(settings, grant).main.swarm.enabled:
        raise UsageError("A plan is a swarm, and tools.swarm.enabled is false in the settings.")
    return read_plan(expanded(path), replace(grant, pool=named), settings, before)


async def prepare(
    gateway: Gateway, swarm_id: str | None, path: Path, grant: Grant, *, outside_lead: bool
) -> Start:
    contract = load_contract(gateway, path, grant)
    header = _header(swarm_id, str(path), contract, grant)
    if gateway.archive.has(plan := header.id):
        raise UsageError(f'The id "{plan}" is taken. Choose another, or `volery resume {plan}`.')
    return Start(header, contract, await _bases(gateway, plan, contract.repos), outside_lead)


async def prepare_amendment(gateway: Gateway, plan: str, path: Path, grant: Grant) -> Start:
    view, before = unfinished(gateway.archive, plan), gateway.archive.header(plan).grant
    grant = replace(grant, workspace=before.workspace, config=grant.config or before.config)
    contract = load_contract(gateway, path, grant, before)
    for task in view.tasks:
        has_begun = task.id in contract.tasks and (task.branch or task.commit)
        if has_begun and contract.terms_of(task.id).repo != task.repo:
            raise UsageError(f"{task.id} has begun in {task.repo}. To move it, give it a new name.")
    new_repos = {*contract.repos} - {view.repo, *(task.repo for task in view.tasks)}
    bases = await _bases(gateway, plan, new_repos)
    return Start(_header(plan, str(path), contract, grant), contract, bases)


def begin_draft(goal: str, owned: Owned) -> None:
    owned.begin_turn(
        goal, Task(label="drafter", instructions=instructions("drafter"), tools=READING)
    )


async def try_out(gateway: Gateway, contract: Contract, grant: Grant) -> AsyncIterator[Finding]:
    bases = await _bases(gateway, "check-" + secrets.token_hex(4), contract.repos)
    shell = load_settings(grant.config, gateway.environ).tools.shell
    hidden = (gateway.home.path, settings_path(grant.config, gateway.environ).resolve())
    with TemporaryDirectory(dir=gateway.home.path, ignore_cleanup_errors=True) as scratch:
        context = ToolContext(Path(scratch), hidden, Supervisor(Path(scratch, "processes.lock")))
        async for finding in check(contract, bases, context, shell):
            yield finding


async def prepare_drill(gateway: Gateway, swarm_id: str | None, grant: Grant) -> Start:
    pool = grant.pool or tuple(load_settings(grant.config, gateway.environ).accounts)
    if len(set(pool)) < drill.ACCOUNTS_NEEDED:
        raise UsageError(
            f"The drill needs a pool of {drill.ACCOUNTS_NEEDED} accounts: the lead's, a lane's, "
            'and one for that lane to go to. Declare them under "accounts" in the settings.'
        )
    plan = swarm_id or f"drill-{secrets.token_hex(3)}"
    if (repo := gateway.home.swarm(plan).path / "repository").parent.exists():
        raise UsageError(f'The id "{plan}" is taken.')
    gateway.home.make(repo)
    grant = replace(grant, workspace=str(repo), pool=pool)
    contract = load_contract(gateway, await drill.make_repository(_git(gateway, repo)), grant)
    bases = await _bases(gateway, plan, contract.repos)
    return Start(_header(plan, "the drill", contract, grant), contract, bases, is_drill=True)


def assess_drill(gateway: Gateway, plan: str) -> dict[str, bool]:
    with gateway.archive.open(plan) as reader:
        shown = drill.assess([*entries_of(reader.events())])
    (evidence_of(gateway.home.swarm(plan)) / "drill.json").write_bytes(msgspec.json.encode(shown))
    return shown


def plan_view(archive: Archive, plan: str) -> PlanView:
    status = archive.summary(plan, with_value=False).status
    with archive.open(plan) as reader:
        return replace(read_view(reader), status=status)


def unfinished(archive: Archive, plan: str) -> PlanView:
    if (view := plan_view(archive, plan)).status.finished:
        raise UsageError(f"The plan {view.id} is {view.status}.")
    return view


async def answer(gateway: Gateway, plan: str, escalation: str | None, text: str) -> bool:
    """Stores the operator's answer. False if the plan has no owner, and so is still to resume."""
    view = unfinished(gateway.archive, plan)
    if not text.strip() or len(text) > MAX_ANSWER or re.search("[\ud800-\udfff]", text):
        raise UsageError(f"An answer is UTF-8 text of 1 to {MAX_ANSWER:,} characters.")
    while await request(gateway, view.id, op="answer", escalation=escalation, text=text) is None:
        with suppress(OwnedError):  # then it has just found an owner
            async with gateway.reopen(view.id, to_stop=True) as owned:
                assert owned.plan
                try:
                    owned.plan.answer(escalation, text)
                except UsageError:
                    owned.swarm.pause(view.reason or "It was interrupted.")
                    raise
                owned.swarm.pause("It has an answer, and can go on.")
            return False
    return True


async def request(gateway: Gateway, plan: str, **asked: Json) -> Json:
    """None if the plan has no owner. Raises UsageError for what the owner refuses."""
    folder = gateway.archive.require(plan)
    match await ask_owner(folder, {"do": "plan", **asked}):
        case {"error": str(error)}:
            raise UsageError(error)
        case {"value": value}:
            return value
        case True:
            raise UsageError(f"{plan} is not a plan.")
    return None


def _header(swarm_id: str | None, name: str, contract: Contract, flags: Grant) -> Header:
    allow = (*(flags.allow or ()), *contract.own.allow)
    grant = replace(flags, workspace=contract.own.repo, pool=contract.own.pool, allow=allow)
    return new_header(swarm_id, SwarmKind.PLAN, name, grant)


async def _bases(gateway: Gateway, plan: str, repos: Collection[str]) -> dict[str, str]:
    return {repo: await base_of(_git(gateway, Path(repo)), branch_of(plan)) for repo in repos}


def _git(gateway: Gateway, folder: Path) -> Git:
    gateway.home.make(gateway.home.path)
    return Git(Supervisor(gateway.home.path / "processes.lock"), folder)
