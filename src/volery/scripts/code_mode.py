"""The tools through which a model runs a script of its own."""

import asyncio
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec

from volery.records.base import Json
from volery.records.errors import ToolError
from volery.records.events import Ended, Event
from volery.records.scripts import Language, Program, Script
from volery.scripts.programs import MAX_SOURCE_BYTES
from volery.scripts.running import Scripts
from volery.scripts.subagents import SUBAGENTS, manage, script_id, status_of
from volery.swarm.delegation import Seconds, caller, foreign_workspace
from volery.swarm.swarm import Swarm
from volery.tools.define import Arguments, define, shown
from volery.tools.protocol import Effect, Tool, ToolContext, ToolResult

CLIENT_PATIENCE = 50
"""Seconds. Many MCP clients give a call a minute."""
_FILE_NAMES = {
    Language.JAVASCRIPT: "script.js",
    Language.TYPESCRIPT: "script.ts",
    Language.PYTHON: "script.py",
}


class Exec(Arguments):
    code: Annotated[str, msgspec.Meta(max_length=MAX_SOURCE_BYTES), shown(type="string")]
    language: Annotated[Language, shown(type="string", enum=[*map(str, Language)])] = (
        Language.JAVASCRIPT
    )


class Wait(Arguments):
    run_id: str
    timeout_seconds: Seconds = CLIENT_PATIENCE


_TEACHING = Path(__file__).with_name("exec.md").read_text().strip()
EXEC = partial(define, "exec", _TEACHING, Effect.ORCHESTRATE, Exec)
WAIT = partial(
    define,
    "wait",
    'Go on waiting for a script whose status was "waiting".',
    Effect.ORCHESTRATE,
    Wait,
)


def code_tools(swarm: Swarm, scripts: Scripts) -> list[Tool]:
    tools = _CodeMode(swarm, scripts)
    swarm.log.watchers.append(tools.end_with_caller)
    return [EXEC(tools.exec), WAIT(tools.wait), SUBAGENTS(partial(manage, swarm, scripts))]


class _CodeMode:
    def __init__(self, swarm: Swarm, scripts: Scripts) -> None:
        self._swarm, self._scripts = swarm, scripts

    async def exec(self, asked: Exec, context: ToolContext) -> ToolResult:
        swarm = self._swarm
        program = Program(_FILE_NAMES[asked.language], asked.language, asked.code)
        owner, workspace = caller(swarm, context), foreign_workspace(swarm, context)
        script = self._scripts.begin(context.call_key, program, owner, workspace)
        try:
            return await self._report(script, CLIENT_PATIENCE, context)
        except asyncio.CancelledError:
            if not swarm.halt:  # its caller was killed, or took the call back
                self._scripts.kill(script)
            raise

    async def wait(self, asked: Wait, context: ToolContext) -> ToolResult:
        for script in self._scripts.by_origin.values():
            if script_id(self._swarm, script) == asked.run_id:
                if context.session_key not in self._swarm.sessions.lineage(script.owner_key):
                    raise ToolError(f"{asked.run_id} is another session's script.", "not_owner")
                return await self._report(script, asked.timeout_seconds, context)
        raise ToolError(f"There is no script {asked.run_id}.", "not_found")

    def end_with_caller(self, event: Event) -> None:
        """A child can end outside its call to exec: in a pause, or in the queue after one."""
        if type(event) is Ended:
            for script in self._scripts.unfinished():
                if script.origin.startswith(f"{event.run_id}/"):
                    self._scripts.kill(script)

    async def _report(self, script: Script, patience: float, context: ToolContext) -> ToolResult:
        agent = self._swarm.agent_of(caller(self._swarm, context).traits)
        # A child of Volery's own waits for free, however long it takes.
        seconds = None if context.run_id else min(patience, agent.swarm.wait_timeout_seconds_max)
        await self._scripts.wait(script, seconds)
        most = agent.code.max_output_bytes
        report: dict[str, Json] = {"status": status_of(script)}
        if not script.ended:
            await self._swarm.store.latest.wait()
            return ToolResult(report | {"runId": script_id(self._swarm, script)})
        if script.error is not None:
            return ToolResult(report | {"error": _head(script.error.encode(), most)})
        value = bytes(script.value)
        if len(value) <= most:
            return ToolResult(report | {"value": msgspec.json.decode(value)})
        note = (
            f"These are the first {most:,} of {len(value):,} bytes (tools.codeMode.maxOutputBytes)."
            f" `volery show {script_id(self._swarm, script)}` prints all of it."
        )
        return ToolResult(report | {"value": _head(value, most), "truncated": note})


def _head(text: bytes, size: int) -> str:
    return text[:size].decode(errors="ignore")
