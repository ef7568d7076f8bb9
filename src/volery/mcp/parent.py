"""The parent tools, for one client."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from volery.config.agents import Roster
from volery.config.loading import load_settings
from volery.gateway.gateway import Gateway
from volery.mcp.hold import Hold
from volery.records.base import Json, to_json
from volery.records.children import Status
from volery.records.errors import Paused
from volery.records.messages import ToolSpec
from volery.records.nesting import nests_within
from volery.records.suggest import nearest
from volery.records.swarms import Header, SwarmStatus
from volery.scripts.code_mode import EXEC, WAIT
from volery.scripts.subagents import SUBAGENTS
from volery.swarm.delegation import AGENTS_WAIT, SESSIONS_SPAWN
from volery.swarm.swarm import Swarm
from volery.swarm.toolbox import Toolbox
from volery.tools.protocol import ToolContext, ToolResult
from volery.tools.serving import Answer, Call


async def _only_listed(*_: object) -> ToolResult:
    raise NotImplementedError("A call goes to the swarm's own tool of this name.")


# A client lists the tools long before its first call makes a swarm.
_DECLARED = (SESSIONS_SPAWN, AGENTS_WAIT, EXEC, WAIT, SUBAGENTS)
_TOOLS = {tool.spec.name: tool for tool in (declare(_only_listed) for declare in _DECLARED)}
READ_ONLY = ("agents_wait", "wait")
"""The others start children, which can do all that the operator granted."""
_DEEPEST = 64
"""The SDKs refuse a deeply nested message, so such a result goes as text alone."""


class Parent:
    def __init__(self, gateway: Gateway, header: Header) -> None:
        self._environ, self._header = gateway.environ, header
        self.hold = Hold(gateway, header)
        self._connection = secrets.token_hex(4)
        self._mailbox = asyncio.Lock()

    def specs(self) -> tuple[ToolSpec, ...]:
        """Raises UsageError for bad settings."""
        owned = self.hold.owned
        roster = self._roster_of(owned.swarm) if owned else self._read_roster(self._header)
        return Toolbox(_TOOLS, frozenset(), roster.main, None, False).specs

    async def answer(self, call: Call) -> Answer:
        if call.name not in _TOOLS:
            message = f'There is no tool "{call.name}".{nearest(call.name, _TOOLS)}'
            return _answer({"error": "unknown_tool", "message": message}, is_error=True)
        async with self.hold.visit() as owned:
            swarm = owned.swarm
            swarm.services.roster = self._roster_of(swarm)
            call.status = partial(_standing, swarm)
            box, context = swarm.toolbox(swarm.root, swarm.root.traits), self._context(swarm, call)
            try:
                outcome = await swarm.tool_calls.call(box, call.name, call.arguments, context)
            except Paused:
                return _answer(_halt_of(swarm), is_error=True)
            if outcome.error_code:
                error = {"error": outcome.error_code, "message": outcome.text}
                return _answer(error, is_error=True)
            return _answer(outcome.value | await self._announcements(swarm))

    def _context(self, swarm: Swarm, call: Call) -> ToolContext:
        turn = _turn_of(call.meta) or self._connection
        return replace(
            swarm.services.context,
            for_model=False,
            session_key=swarm.root.key,
            call_key=f"{turn}/{secrets.token_hex(8)}",
        )

    def _roster_of(self, swarm: Swarm) -> Roster:
        """Under `volery serve` the settings switch features on, and a change counts at once."""
        follows_file = swarm.header.grant.opted_in is False
        return self._read_roster(swarm.header) if follows_file else swarm.services.roster

    def _read_roster(self, header: Header) -> Roster:
        return Roster(load_settings(header.grant.config, self._environ), header.grant)

    async def _announcements(self, swarm: Swarm) -> dict[str, Json]:
        """MCP cannot begin a client's turn, so announcements go with its next tool result."""
        async with self._mailbox:
            if not (mail := swarm.store.read.mail(swarm.root.key)):
                return {}
            swarm.store.delete_mail(mail)
            await swarm.store.latest.wait()
        return {"announcements": list(mail.values())}


def _answer(value: dict[str, Json], *, is_error: bool = False) -> Answer:
    return Answer(to_json(value), is_error, value if nests_within(value, _DEEPEST) else None)


def _turn_of(meta: Mapping[str, Json]) -> str | None:
    match meta:
        case {"x-codex-turn-metadata": {"turn_id": str(turn)}}:
            return turn
    return None


def _standing(swarm: Swarm) -> str:
    counts = Counter(run.child.status for run in swarm.live.values())
    return (
        f"{counts[Status.RUNNING]:,} running, {counts[Status.QUEUED]:,} queued, "
        f"{swarm.usage.tokens:,} tokens"
    )


def _halt_of(swarm: Swarm) -> dict[str, Json]:
    halt = swarm.halt
    assert halt
    if halt.is_final:
        way_on = "Connect again for a new swarm."
    else:
        resume = " ".join(filter(None, ("volery resume", swarm.id, halt.remedy)))
        way_on = f"Nothing is lost. Ask the user to run `{resume}`, and then call again."
    status = SwarmStatus.STOPPED if halt.is_final else SwarmStatus.PAUSED
    return {"status": status.value, "error": halt.reason, "next": way_on}
