"""The swarm's end of the line to a harness, for one attempt."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from volery.harnesses.protocol import AttemptSpec
from volery.models.protocol import Reply, Send
from volery.records.base import Json, to_json
from volery.records.capacity import Reading
from volery.records.children import Kind, Step
from volery.records.effects import ToolOutcome
from volery.records.errors import ModelError
from volery.records.events import Spent
from volery.records.messages import ToolCall, ToolMessage
from volery.swarm.tool_calls import APPROVAL_REQUIRED
from volery.swarm.toolbox import Toolbox
from volery.tools.protocol import Effect

if TYPE_CHECKING:
    from volery.swarm.attempts import Attempts


class AttemptPort:
    def __init__(self, attempts: "Attempts", spec: AttemptSpec, box: Toolbox) -> None:
        run = attempts.run
        self._run, self._swarm, self._child = run, run.swarm, run.child
        self._attempts, self._account = attempts, attempts.account
        self._spec, self._box = spec, box
        self._runners = run.swarm.services.runners

    def record(self, step: Step) -> None:
        swarm, child = self._swarm, self._child
        if child.status.ended or child.attempts != self._spec.attempt:
            return  # a superseded attempt has no say
        if step.usage:
            child.usage += step.usage
            swarm.usage += step.usage
            swarm.log.emit(Spent(child.run_id, step.usage))
        self._run.streaming.clear()
        self._attempts.record(step)
        if step.usage:
            self._runners.pool.spend(self._account, step.usage)

    async def stored(self) -> None:
        await self._swarm.store.latest.wait()

    async def permit(self) -> None:
        await self._run.stored.wait()
        self._swarm.check_may_spend()
        self._attempts.check_safe_point()

    async def request(self, send: Send, probe: Send) -> Reply:
        await self.permit()
        pacer = self._runners.pacer(self._spec.model, self._spec.account)
        return await pacer.request(
            partial(self._pay, send), self._swarm.log.notice, partial(self._pay, probe)
        )

    @contextmanager
    def paying(self) -> Iterator[None]:
        was_paying, self._run.is_paying = self._run.is_paying, True
        try:
            yield
        finally:
            self._run.is_paying = was_paying

    def queued(self) -> AbstractContextManager[None]:
        return self._run.untimed()

    async def call_tool(self, call: ToolCall, key: str) -> ToolMessage:
        swarm, child = self._swarm, self._child
        await self._run.stored.wait()
        swarm.check_running()
        context = replace(
            swarm.services.context,
            workspace=Path(self._spec.workspace),
            session_key=child.session_key,
            run_id=child.run_id,
            call_key=self._call_key(key),
        )
        approver = swarm.services.approver if child.kind is Kind.PARENT else None
        tool = self._box.tools.get(call.name)
        waits = tool is not None and tool.effect is Effect.ORCHESTRATE
        async with self._run.seat.vacated() if waits else nullcontext():
            params = _parse(call.arguments)
            outcome = await swarm.tool_calls.call(self._box, call.name, params, context, approver)
        return self._message(call, outcome)

    async def begin_tool(self, call: ToolCall, key: str) -> ToolMessage | None:
        await self._run.stored.wait()
        self._swarm.check_running()
        params = _parse(call.arguments)
        known = await self._swarm.tool_calls.begin(
            self._box, call.name, params, self._call_key(key)
        )
        return self._message(call, known) if known else None

    async def end_tool(self, call: ToolCall, key: str, outcome: ToolOutcome) -> ToolMessage:
        self._swarm.tool_calls.end(self._call_key(key), outcome)
        return self._message(call, outcome)

    def deny(self, tool: str) -> None:
        self._swarm.tool_calls.deny(tool)
        self._count_denial(tool)

    def report(self, reading: Reading) -> None:
        self._runners.pool.report(self._account, reading)
        if reading.warning:
            self.notice(f"The account {self._account.name} is close to its usage limit.")

    def notice(self, text: str) -> None:
        self._swarm.log.notice(text)

    def progress(self, text: str) -> None:
        self._run.streaming.append(text)

    async def _pay(self, send: Send) -> Reply:
        self._swarm.check_may_spend()  # again, as pacing may have held it for long
        self._run.streaming.clear()
        try:
            with self.paying():
                return await send()
        except ModelError:
            self._swarm.check_running()  # a pause does not wait out a back-off
            raise

    def _call_key(self, key: str) -> str:
        return f"{self._child.run_id}/{self._spec.attempt}/{key}"

    def _message(self, call: ToolCall, outcome: ToolOutcome) -> ToolMessage:
        if not self._run.task.isolation:  # a worktree is gone by the time anyone compares
            self._child.files.update(outcome.files)
        if outcome.error_code is None:
            return ToolMessage(call.id, call.name, outcome.text or "")
        if outcome.error_code == APPROVAL_REQUIRED:
            self._count_denial(call.name)
        error = to_json({"error": outcome.error_code, "message": outcome.text})
        return ToolMessage(call.id, call.name, error, is_error=True)

    def _count_denial(self, tool: str) -> None:
        self._child.denials[tool] = self._child.denials.get(tool, 0) + 1


def _parse(arguments: str) -> Json:
    try:
        return msgspec.json.decode(arguments.strip() or "{}")
    except (ValueError, RecursionError):
        return None
