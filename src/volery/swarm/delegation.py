"""The tools through which a session spawns children and waits for them."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import Annotated, get_args

import msgspec

from volery.records.base import Json
from volery.records.children import Child, Kind, Session, Task
from volery.records.errors import Paused, Refused
from volery.records.messages import FastMode, Thinking
from volery.swarm.ownership import look_up
from volery.swarm.reports import completion
from volery.swarm.runs import Run
from volery.swarm.swarm import Swarm
from volery.tools.define import Arguments, define, shown
from volery.tools.protocol import Effect, Tool, ToolContext, ToolResult

MAX_IDS = 1_000
Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e9), shown(type="number")]
Ids = Annotated[
    list[str],
    msgspec.Meta(min_length=1, max_length=MAX_IDS),
    shown(type="array", items={"type": "string"}),
]


class Spawn(Arguments):
    task: str
    collect: bool = False
    output_schema: Annotated[dict[str, Json] | bool | None, shown(type="object")] = None
    fast_mode: Annotated[
        FastMode | None, shown(anyOf=[{"type": "boolean"}, {"enum": ["auto"]}])
    ] = None
    group_id: str = ""
    label: str = ""
    agent_id: str = ""
    model: str = ""
    thinking: Annotated[Thinking | None, shown(type="string", enum=get_args(Thinking))] = None
    run_timeout_seconds: Seconds = 0
    placement: str = ""


class Wait(Arguments):
    ids: Ids
    timeout_seconds: Seconds = 30


SESSIONS_SPAWN = partial(
    define,
    "sessions_spawn",
    "Start a child agent that sees only `task`; returns its runId at once. With collect: true, "
    "get its result from agents_wait. Otherwise it comes to you as a message.",
    Effect.ORCHESTRATE,
    Spawn,
)
AGENTS_WAIT = partial(
    define,
    "agents_wait",
    "Wait until any of these runIds is complete. Ask again for those still pending.",
    Effect.ORCHESTRATE,
    Wait,
)


def delegation_tools(swarm: Swarm) -> list[Tool]:
    tools = _Delegation(swarm)
    return [SESSIONS_SPAWN(tools.spawn), AGENTS_WAIT(tools.wait)]


async def until_ended(killed: Collection[Run]) -> None:
    """Unlike `Swarm.first_end`, this also works while the swarm is halted."""
    while jobs := [run.job for run in killed if run.job]:
        await asyncio.wait(jobs)


def caller(swarm: Swarm, context: ToolContext) -> Session:
    session = swarm.sessions.get(context.session_key)
    assert session, "Volery itself names the session of a call"
    return session


def foreign_workspace(swarm: Swarm, context: ToolContext) -> str | None:
    """A child of one that works in a worktree works there too."""
    is_foreign = context.workspace != swarm.services.context.workspace
    return str(context.workspace) if is_foreign else None


class _Delegation:
    def __init__(self, swarm: Swarm) -> None:
        self._swarm = swarm

    async def spawn(self, asked: Spawn, context: ToolContext) -> ToolResult:
        try:
            child = self._swarm.find(context.call_key) or self._spawn(asked, context)
        except Refused as refusal:
            status = "forbidden" if refusal.forbidden else "error"
            return ToolResult({"status": status, "error": str(refusal)})
        await self._swarm.store.latest.wait()
        accepted = {"status": "accepted", "runId": child.run_id, "sessionKey": child.session_key}
        return ToolResult(accepted)

    def _spawn(self, asked: Spawn, context: ToolContext) -> Child:
        swarm, requester = self._swarm, caller(self._swarm, context)
        for_collectors = asked.output_schema is not None or asked.group_id
        if not swarm.agent_of(requester.traits).swarm.enabled and (
            asked.collect or for_collectors or asked.fast_mode is not None
        ):
            raise Refused(
                "collect, outputSchema, fastMode and groupId need tools.swarm.enabled.",
                forbidden=True,
            )
        if for_collectors and not asked.collect:
            raise Refused("outputSchema and groupId need collect: true.")
        # All that a script spawns counts in its group, or it could slip past the caps.
        kind = Kind.COLLECTOR if asked.collect or context.group_id else Kind.ANNOUNCING
        if kind is Kind.ANNOUNCING:
            self._check_announcers(requester)
        task = Task(
            prompt=asked.task,
            label=asked.label or None,
            agent_id=asked.agent_id or None,
            model=asked.model or None,
            thinking=asked.thinking,
            fast_mode=asked.fast_mode,
            schema=asked.output_schema,
            timeout_seconds=asked.run_timeout_seconds or None,
            placement=asked.placement or None,
            workspace=foreign_workspace(swarm, context),
        )
        task = swarm.orders.derive(task, requester, by_operator=False)
        order = swarm.orders.make(task, requester)
        turn = context.call_key.partition("/")[0]
        group_id = context.group_id or asked.group_id or f"swarm:{requester.key}:{turn}"
        if not context.group_id and group_id.startswith("script:"):
            raise Refused('A groupId cannot start with "script:".')
        return swarm.spawn(order, context.call_key, swarm.group(group_id, requester), kind).child

    def _check_announcers(self, requester: Session) -> None:
        most = self._swarm.services.roster.subagents.max_children_per_agent
        below = self._swarm.below(requester.key)
        if sum(run.child.kind is Kind.ANNOUNCING for run in below) >= most:
            raise Refused(
                f"This session has {most} announcing children live, which is all that "
                "agents.defaults.subagents.maxChildrenPerAgent allows.",
                forbidden=True,
            )

    async def wait(self, asked: Wait, context: ToolContext) -> ToolResult:
        swarm = self._swarm
        found = look_up(swarm, asked.ids, context)
        children = [child for child in found.values() if isinstance(child, Child)]
        if children and all(child.run_id in swarm.live for child in children):
            limits = swarm.agent_of(caller(swarm, context).traits).swarm
            seconds = min(asked.timeout_seconds, limits.wait_timeout_seconds_max)
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._first_end([swarm.live[child.run_id] for child in children])
        ended = [child for child in children if child.run_id not in swarm.live]
        answer: dict[str, Json] = {
            "completed": [completion(c) for c in sorted(ended, key=lambda c: c.end_order or 0)],
            "pending": [child.run_id for child in children if child.run_id in swarm.live],
        }
        errors = [{"runId": id, "error": why} for id, why in found.items() if isinstance(why, str)]
        return ToolResult(answer | {"errors": errors} if errors else answer)

    async def _first_end(self, runs: list[Run]) -> None:
        try:
            await self._swarm.first_end(runs)
        except Paused:
            if not (self._swarm.halt and self._swarm.halt.is_final):
                raise
            await until_ended(runs)  # a stop kills them, and that is the answer
