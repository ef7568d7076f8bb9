"""What each call of a script does. Doing one again after a crash finds the same answer."""

import asyncio
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import msgspec

from volery.records.base import Json, Record
from volery.records.children import Child, Options, Session, Status, Task
from volery.records.errors import Refused
from volery.records.events import LONGEST_NOTE
from volery.records.scripts import OpenCall, Script
from volery.scripts.agent_types import BUILT_IN, apply_agent_type
from volery.scripts.programs import SAVED_WORKFLOWS
from volery.scripts.timers import Timers
from volery.swarm.intake import ABANDONED, Intake
from volery.swarm.runs import Ending
from volery.swarm.swarm import Swarm
from volery.tools.protocol import Effect

SPAWNING = ("agent", "session.send")


class _Options(Options, kw_only=True):
    agent_type: str | None = None
    stall_ms: float | None = None
    """Taken for the sake of Claude Code workflows. Each provider has its own stall limit."""


class _Params(Record):
    """The fields of every operation. Each reads its own."""

    prompt: str = ""
    options: _Options = msgspec.field(default_factory=_Options)
    phase: str | None = None
    system: str = ""
    session: str = ""
    name: str = ""
    params: Json = None
    ms: float = 0


class Rejection(Exception):
    """An error to throw in the script."""

    def __init__(self, name: str, message: str | None, **fields: Json) -> None:
        self.error = {"name": name, "message": message, **fields}


class Result(msgspec.Struct):
    value: Json = None
    rank: int | None = None
    """For a reused result: its place among the ends of the swarm that paid for it."""


_decode = msgspec.json.Decoder(_Params).decode


class Operations:
    def __init__(self, swarm: Swarm, script: Script, owner: Session, intake: Intake) -> None:
        self._swarm, self._script, self._intake = swarm, script, intake
        self._box = swarm.toolbox(owner, owner.traits)
        self._tool_slots = asyncio.Semaphore(
            swarm.agent_of(owner.traits).code.max_pending_tool_calls
        )
        self._context = replace(
            swarm.services.context,
            workspace=Path(script.workspace or swarm.services.context.workspace),
            for_model=False,
            session_key=owner.key,
            group_id=script.group_id,
        )
        self._tools_at_work = 0
        self._timers = Timers(swarm, intake.reuse)

    @property
    def awaited_rank(self) -> float:
        """Reused results from here on wait for a timer, or a tool that may lead to earlier ones."""
        return 0 if self._tools_at_work else self._timers.first_rank

    def run_agent(self, open_call: OpenCall) -> Ending | None:
        """The commonest call needs no task. None for any other, which is for `perform`."""
        call = open_call.call
        try:
            params = _decode(call.params) if call.op == "agent" else None
        except (ValueError, RecursionError):
            return None
        if not params or params.options.agent_type:
            return None
        return self._intake.run(self._origin(call.id), self._task(params), self._known(open_call))

    async def perform(self, open_call: OpenCall) -> Result:
        call = open_call.call
        try:
            params = _decode(call.params)
        except (ValueError, RecursionError) as error:
            raise Rejection("TypeError", str(error).replace("`$.", "`")) from None
        intake, origin = self._intake, self._origin(call.id)
        match call.op:
            case "agent":
                task = await self._typed_task(params)
                return self.result(await intake.run(origin, task, self._known(open_call)))
            case "session.send":
                task, known = await self._typed_task(params), self._known(open_call)
                return self.result(await intake.send(origin, params.session, task, known))
            case "session.open":
                task = await self._typed_task(params)
                task.instructions = params.system or None
                return Result(intake.open_session(origin, task))
            case "session.close":
                await intake.close_session(params.session)
                return Result()
            case "tool":
                value = await self._call_tool(params.name, params.params, origin)
                if intake.reuse and (effect := self._swarm.store.read.effect(origin)):
                    return Result(value, intake.reuse.rank(effect.matched))
                return Result(value)
            case "timer":
                rank = await self._timers.wait(origin, params.ms, open_call)
                return Result(rank=None if self._tools_at_work else rank)  # it may be their limit
            case "workflow":
                return Result(await self._workflow(params.name))
        raise Rejection("TypeError", f"There is no operation {call.op}.")

    def result(self, child: Child) -> Result:
        outcome, spent = child.outcome, self._swarm.usage.tokens
        assert outcome
        if self._intake.reuse:
            self._intake.reuse.freshness.hear_of(child)
        if outcome.status is Status.DONE:
            if child.matched is not None and not child.reused:  # it may have lost to a timer before
                self._timers.leave_old_path()
            return Result({"value": outcome.value, "spent": spent}, self._intake.rank(child))
        raise Rejection(
            "SwarmAgentError",
            f"{child.label or child.run_id} {outcome.status}: {outcome.error}",
            runId=child.run_id,
            status=outcome.status,
            result=outcome.result,
            schemaError=outcome.schema_error,
            spent=spent,
        )

    def abandon(self, call_id: int) -> None:
        """Kill the call's child now, in the transaction that drops the call."""
        child = self._swarm.find(self._origin(call_id))
        if child and not child.status.ended:
            self._swarm.live[child.run_id].kill(ABANDONED)

    def _origin(self, call_id: int) -> str:
        return f"{self._script.number}-{call_id}"

    def _known(self, open_call: OpenCall) -> Child | None:
        return self._swarm.find(self._origin(open_call.call.id)) if open_call.is_resumed else None

    def _task(self, params: _Params) -> Task:
        task = Task(**{name: getattr(params.options, name) for name in Options.__struct_fields__})
        task.prompt, task.workspace = params.prompt, self._script.workspace
        task.phase = task.phase or (params.phase and params.phase[:LONGEST_NOTE])
        return task

    async def _typed_task(self, params: _Params) -> Task:
        task = self._task(params)
        if name := params.options.agent_type:
            path = f".claude/agents/{name.rpartition(':')[2]}.md"  # also as "plugin:name"
            definition = await self._read(path, BUILT_IN.get(name.lower()))
            return apply_agent_type(task, definition, self._swarm.services.tools)
        return task

    async def _call_tool(self, name: str, params: Json, origin: str) -> Json:
        tool = self._box.tools.get(name)
        works = not tool or tool.effect is not Effect.ORCHESTRATE
        context = replace(self._context, call_key=origin)
        self._tools_at_work += works
        try:
            async with self._tool_slots if works else nullcontext():
                await self._swarm.store.latest.wait()
                self._swarm.check_running()
                outcome = await self._swarm.tool_calls.call(self._box, name, params, context)
        finally:
            self._tools_at_work -= works
        if outcome.error_code:
            raise Rejection("ToolError", outcome.text, code=outcome.error_code)
        return outcome.value

    async def _workflow(self, name: str) -> str:
        is_path = name.lower().endswith((".js", ".mjs"))
        return await self._read(name if is_path else f"{SAVED_WORKFLOWS / name}.js")

    async def _read(self, path: str, otherwise: str | None = None) -> str:
        """Through the tool, so that a script gets no file this way that it could not read."""
        try:
            return str(await self._call_tool("read", {"path": path}, ""))
        except Rejection as rejection:
            if otherwise is None:
                raise Refused(f"Cannot read {path}. {rejection.error['message']}") from None
            return otherwise
