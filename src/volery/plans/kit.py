"""The tools of the lead and the lanes, and which of them each one gets."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from volery.plans import acts, briefs
from volery.plans.acts import name_of
from volery.plans.bench import variables
from volery.plans.contract import GRANTS, Contract, Words
from volery.plans.door import Door
from volery.plans.journal import LEAD
from volery.plans.logbook import Logbook
from volery.plans.rules import LANE_ACTS, LEAD_ACTS, Caller
from volery.plans.state import Stage
from volery.tools.define import Arguments, define
from volery.tools.protocol import Effect, Tool, ToolContext, ToolResult
from volery.tools.shell import Shell, shell

READING = ("read", "glob", "grep")


class Status(Arguments):
    task: str = ""


def plan_tools(book: Logbook, door: Door) -> list[Tool]:
    async def act(act: acts.AnyAct, context: ToolContext) -> ToolResult:
        turn, attempt, _ = context.call_key.split("/", 2)
        return ToolResult(await door.take(Caller(turn, int(attempt)), act, context.call_key))

    async def status(asked: Status, _: ToolContext) -> ToolResult:
        return ToolResult(briefs.status(book.state, asked.task))

    def tool_for(shape: type[Any]) -> Tool:
        about = " ".join((shape.__doc__ or "").split())
        return define(name_of(shape), about, Effect.ORCHESTRATE, shape, act)

    tools = [
        *map(tool_for, dict.fromkeys((*LEAD_ACTS, *LANE_ACTS))),
        define("status", "Show the plan, or one task in full.", Effect.ORCHESTRATE, Status, status),
    ]
    about = book.swarm.services.tools["shell"].spec.description
    lanes_shell = define("shell", about, Effect.SHELL, Shell, partial(_shell, book))
    return [*(replace(tool, for_leaves=True) for tool in tools), lanes_shell]


def tools_of(book: Logbook, who: str) -> Words:
    contract = book.state.contract
    if who == LEAD:
        return (*READING, *lead_tools(contract))
    if book.state.tasks[who].stage is not Stage.WORKING:
        return (*READING, "reply")
    withheld = {*contract.own.allow, Effect.ORCHESTRATE} - {*contract.terms_of(who).allow}
    own = (name for name, tool in book.swarm.services.tools.items() if tool.effect not in withheld)
    return (*own, *map(name_of, LANE_ACTS))


def lead_tools(contract: Contract) -> list[str]:
    withheld = {*GRANTS} - {*contract.own.allow}
    return ["status", *(name for name in map(name_of, LEAD_ACTS) if name not in withheld)]


async def _shell(book: Logbook, arguments: Shell, context: ToolContext) -> ToolResult:
    """As the gates see things: with the plan's `env`, and without the operator's checkout."""
    lanes = (task for task in book.state.tasks if book.folder_of(task) == context.workspace)
    terms = book.state.contract.terms_of(next(lanes))
    plain = book.swarm.services.settings.tools.shell
    env, readable = variables(terms.env, context.workspace, plain), str(book.cache)
    settings = msgspec.structs.replace(plain, env=env, readable=[*plain.readable, readable])
    hidden = (*context.hidden, Path(terms.repo))
    context = replace(context, hidden=hidden, network="network" in terms.allow)
    return await shell(settings, arguments, context)
