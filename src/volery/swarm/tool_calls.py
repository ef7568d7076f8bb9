"""Runs the tool calls of children and scripts: under policy, and with no side effect twice."""

import asyncio
import time

import msgspec
from msgspec.structs import replace

from volery.records.base import Json, to_json
from volery.records.effects import EffectRecord, ToolOutcome
from volery.records.errors import ToolError
from volery.records.suggest import nearest
from volery.store.writing import Store
from volery.swarm.admission import digest
from volery.swarm.reuse import Reuse
from volery.swarm.services import Approver, Services
from volery.swarm.toolbox import Toolbox
from volery.tools.policy import grant_for
from volery.tools.protocol import Effect, Tool, ToolContext

APPROVAL_REQUIRED = "approval_required"
_SHORTEST_SECRET = 8


class ToolCalls:
    def __init__(self, store: Store, services: Services, reuse: Reuse | None) -> None:
        self._store, self._services, self._reuse = store, services, reuse
        self._secrets = [
            to_json(secret)[1:-1] for secret in services.secrets if len(secret) >= _SHORTEST_SECRET
        ]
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
        tool = box.tools.get(name)
        if tool is None:
            return _error(f'There is no tool "{name}".{nearest(name, box.tools)}', "unknown_tool")
        if not isinstance(params, dict):
            return _error(f"{name} takes one JSON object of arguments.", "invalid_arguments")
        is_journaled = tool.effect not in (Effect.READ, Effect.ORCHESTRATE)
        if is_journaled and (known := self._recall(tool, context.call_key)):
            return known
        if name not in box.allowed and not (approver and await approver(name, params)):
            return self.deny(name)
        if not is_journaled:
            return await self._run(tool, params, context)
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

    def deny(self, name: str) -> ToolOutcome:
        word = grant_for(self._services.tools[name])
        self._store.count_denial(name, word)
        return _error(
            f"{name} did not run: it needs the operator's approval (--allow {word}).",
            APPROVAL_REQUIRED,
        )

    def _recall(self, tool: Tool, key: str) -> ToolOutcome | None:
        effect = self._store.read.effect(key)
        if effect and effect.outcome is None and not tool.effect.repeatable:
            return _error(
                f"{effect.tool} was cut short, and may or may not have taken effect. "
                "It was not run again.",
                "outcome_unknown",
            )
        return effect.outcome if effect else None

    async def _run_once(self, tool: Tool, params: Json, context: ToolContext) -> ToolOutcome:
        effect = EffectRecord(context.call_key, tool.spec.name, time.time())
        if context.run_id is None:
            effect.fingerprint = digest(effect.tool, params)
            if self._reuse and (earlier := self._reuse.claim_effect(effect.fingerprint)):
                effect.matched = earlier.key
                if earlier.outcome and not earlier.outcome.error_code:
                    copy = replace(earlier, key=effect.key, matched=earlier.key)
                    self._store.save_effect(copy)
                    return earlier.outcome
        self._store.save_effect(effect)
        await self._store.latest.wait()
        effect.outcome = await self._run(tool, params, context)
        effect.ended_at = time.time()
        self._store.save_effect(effect)
        return effect.outcome

    async def _run(self, tool: Tool, params: Json, context: ToolContext) -> ToolOutcome:
        try:
            result = await tool.run(params, context)
        except ToolError as error:
            return self._scrub(_error(str(error), error.code))
        if context.for_model:
            return self._scrub(ToolOutcome(text=result.for_model(), files=result.files))
        return self._scrub(ToolOutcome(result.value, files=result.files))

    def _scrub(self, outcome: ToolOutcome) -> ToolOutcome:
        """A file or a command may hold one of Volery's own keys."""
        clean = original = to_json(outcome)
        for secret in self._secrets:
            clean = clean.replace(secret, "[redacted]")
        return outcome if clean == original else msgspec.json.decode(clean, type=ToolOutcome)

    def _forget(self, task: asyncio.Task[ToolOutcome]) -> None:
        self.running.discard(task)
        if not task.cancelled():
            task.exception()  # its caller may be gone, and a failed store is reported once


def _error(message: str, code: str) -> ToolOutcome:
    return ToolOutcome(text=message, error_code=code)
