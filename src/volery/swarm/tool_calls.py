"""Runs the tool calls of children and scripts: under policy, and with no side effect twice."""

import asyncio
import time

from msgspec.structs import replace

from volery.records.base import Json
from volery.records.effects import EffectRecord, ToolOutcome
from volery.records.suggest import nearest
from volery.store.writing import Store
from volery.swarm.admission import digest
from volery.swarm.reuse import Reuse
from volery.swarm.services import Approver, Services
from volery.swarm.toolbox import Toolbox
from volery.tools.policy import grant_for
from volery.tools.protocol import Effect, Tool, ToolContext
from volery.tools.running import run_tool

APPROVAL_REQUIRED = "approval_required"


class ToolCalls:
    def __init__(self, store: Store, services: Services, reuse: Reuse | None) -> None:
        self._store, self._services, self._reuse = store, services, reuse
        self.running: set[asyncio.Task[ToolOutcome]] = set()
        self.draining = False
        """A side effect runs on when its caller parks, so that its outcome is known."""

    async def call(
        self,
        box: Toolbox,
        name: str,
        params: Json,
        context: ToolContext,
        approver: Approver | None = None,
    ) -> ToolOutcome:
        if known := await self._screen(box, name, params, context.call_key, approver):
            return known
        tool = box.tools[name]
        if not _is_journaled(tool):
            return await run_tool(tool, params, context, self._services.secrets)
        running = asyncio.create_task(self._run_once(tool, params, context))
        self.running.add(running)
        running.add_done_callback(self._forget)
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            if not self.draining:
                running.cancel()
                await asyncio.wait([running])
            raise

    async def begin(self, box: Toolbox, name: str, params: Json, key: str) -> ToolOutcome | None:
        """For a call that runs on another machine. None once it is on record and may start."""
        known = await self._screen(box, name, params, key, None)
        if known is None and _is_journaled(box.tools[name]):
            self._store.save_effect(EffectRecord(key, name, time.time()))
            await self._store.latest.wait()
        return known

    def end(self, key: str, outcome: ToolOutcome) -> None:
        if effect := self._store.read.effect(key):
            self._store.save_effect(replace(effect, outcome=outcome, ended_at=time.time()))

    def deny(self, name: str, times: int = 1) -> ToolOutcome:
        word = grant_for(self._services.tools[name])
        self._store.count_denial(name, word, times)
        return _error(
            f"{name} did not run: it needs the operator's approval (--allow {word}).",
            APPROVAL_REQUIRED,
        )

    async def _screen(
        self, box: Toolbox, name: str, params: Json, key: str, approver: Approver | None
    ) -> ToolOutcome | None:
        """The outcome of a call that is not to run."""
        tool = box.tools.get(name)
        if tool is None:
            return _error(f'There is no tool "{name}".{nearest(name, box.tools)}', "unknown_tool")
        if not isinstance(params, dict):
            return _error(f"{name} takes one JSON object of arguments.", "invalid_arguments")
        if _is_journaled(tool) and (known := self._recall(tool, key)):
            return known
        if name not in box.allowed and not (approver and await approver(name, params)):
            return self.deny(name)
        return None

    def _recall(self, tool: Tool, key: str) -> ToolOutcome | None:
        effect = self._store.read.effect(key)
        if effect and effect.outcome is None and not tool.effect.repeatable:
            return _cut_short(effect)
        return effect.outcome if effect else None

    async def _run_once(self, tool: Tool, params: Json, context: ToolContext) -> ToolOutcome:
        effect = EffectRecord(context.call_key, tool.spec.name, time.time())
        if context.run_id is None:
            effect.fingerprint = digest(effect.tool, params)
            if self._reuse and (earlier := self._reuse.claim_effect(effect.fingerprint)):
                effect.matched = earlier.key
                if self._reuse.stands(earlier, tool.effect):
                    self._store.save_effect(replace(earlier, key=effect.key, matched=earlier.key))
                    await self._store.latest.wait()  # its caller reads the match, for its rank
                    return earlier.outcome or _cut_short(earlier)
        self._store.save_effect(effect)
        await self._store.latest.wait()
        effect.outcome = await run_tool(tool, params, context, self._services.secrets)
        effect.ended_at = time.time()
        self._store.save_effect(effect)
        return effect.outcome

    def _forget(self, task: asyncio.Task[ToolOutcome]) -> None:
        self.running.discard(task)
        if not task.cancelled():
            task.exception()  # its caller may be gone, and a failed store is reported once


def _is_journaled(tool: Tool) -> bool:
    return tool.effect not in (Effect.READ, Effect.ORCHESTRATE)


def _cut_short(effect: EffectRecord) -> ToolOutcome:
    return _error(
        f"{effect.tool} was cut short, and may or may not have taken effect. It was not run again.",
        "outcome_unknown",
    )


def _error(message: str, code: str) -> ToolOutcome:
    return ToolOutcome(text=message, error_code=code)
