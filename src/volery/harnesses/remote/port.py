"""A worker's end of the port. It saves up what is recorded, and sends it with the next question."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial

import msgspec

from volery.harnesses.protocol import AttemptSpec, Harness
from volery.harnesses.remote import wire
from volery.harnesses.remote.checkouts import Checkout
from volery.harnesses.remote.line import WorkerEnd
from volery.harnesses.remote.slots import Slots
from volery.harnesses.remote.wire import Answer, Report
from volery.models.protocol import Reply, Send
from volery.records.base import to_json
from volery.records.capacity import Reading
from volery.records.children import Outcome, Step
from volery.records.effects import ToolOutcome
from volery.records.errors import Paused, UsageError
from volery.records.messages import ToolCall, ToolMessage
from volery.tools.protocol import Effect, Tool, ToolContext
from volery.tools.running import run_tool

_SECONDS_BETWEEN_NEWS = 5


@dataclass(frozen=True, slots=True, kw_only=True)
class Post:
    """What this worker lends to one attempt."""

    spec: AttemptSpec
    """Narrowed to what the worker grants too."""
    withheld: Mapping[str, str]
    """Why not, for each tool that only the gateway grants."""
    harness: Harness
    pace: Callable[[Send, Callable[[str], None], Send], Awaitable[Reply]]
    tools: Mapping[str, Tool]
    """Those that may run here. A call to any other goes to the gateway."""
    context: ToolContext
    secrets: frozenset[str]


class WorkerPort:
    def __init__(self, line: WorkerEnd, slots: Slots, draining: asyncio.Event) -> None:
        self._line, self._slots, self._draining = line, slots, draining
        self._news = Report()
        self._turn = asyncio.Lock()
        self._checkout: Checkout | None = None
        self._post: Post

    async def claim(self) -> wire.Assignment:
        task = (await self.ask(wire.Claim())).assignment
        assert task
        self._news.at = len(task.past)
        return task

    async def fetch(self, have: str | None) -> bytes:
        return (await self.ask(wire.Fetch(have))).pack

    async def run(self, post: Post, past: list[Step], checkout: Checkout | None) -> Outcome:
        self._post, self._checkout = post, checkout
        telling = asyncio.create_task(self._keep_telling())
        try:
            return await post.harness.run(post.spec, past, self)
        finally:
            telling.cancel()
            await asyncio.gather(telling, return_exceptions=True)

    async def ask(self, ask: wire.Ask | None) -> Answer:
        """Raises Paused if the gateway says so, and Lost if it says nothing."""
        async with self._turn:
            news = self._news
            report = msgspec.structs.replace(news, ask=ask, steps=[*news.steps])
            # Steps stay until they are answered for. The rest is sent at most once.
            self._news = Report(at=news.at, steps=news.steps)
            answer = await self._line.send(report)
            self._news.at += len(report.steps)
            del self._news.steps[: len(report.steps)]
        if answer.error:
            raise UsageError(answer.error)
        if answer.park and not isinstance(ask, wire.Leave | None):
            raise Paused
        return answer

    def record(self, step: Step) -> None:
        self._news.steps.append(step)
        self._news.text = ""

    async def stored(self) -> None:
        await self.ask(None)

    async def permit(self) -> None:
        if self._draining.is_set():
            raise Paused
        await self.ask(wire.Permit())

    async def request(self, send: Send, probe: Send) -> Reply:
        return await self._post.pace(
            partial(self._pay, send), self.notice, partial(self._pay, probe)
        )

    def paying(self) -> AbstractContextManager[None]:
        return nullcontext()  # the gateway marks the whole visit

    def queued(self) -> AbstractContextManager[None]:
        return nullcontext()

    async def call_tool(self, call: ToolCall, key: str) -> ToolMessage:
        post = self._post
        if reason := post.withheld.get(call.name):
            self.deny(call.name)
            error = to_json({"error": "approval_required", "message": reason})
            return ToolMessage(call.id, call.name, error, is_error=True)
        if not (tool := post.tools.get(call.name)):
            waits = post.spec.effects.get(call.name) is Effect.ORCHESTRATE
            with self._slots.vacated() if waits else nullcontext():
                return _message(await self.ask(wire.CallTool(call, key)))
        if known := await self.begin_tool(call, key):
            return known
        params = msgspec.json.decode(call.arguments.strip() or "{}")
        outcome = await run_tool(tool, params, post.context, post.secrets)
        return await self.end_tool(call, key, outcome)

    async def begin_tool(self, call: ToolCall, key: str) -> ToolMessage | None:
        return (await self.ask(wire.BeginTool(call, key))).message

    async def end_tool(self, call: ToolCall, key: str, outcome: ToolOutcome) -> ToolMessage:
        ask = wire.EndTool(call, key, outcome)
        if self._checkout and not self._post.tools[call.name].effect.repeatable:
            ask.changes = await self._checkout.changes()
        return _message(await self.ask(ask))

    def deny(self, tool: str) -> None:
        self._news.denied.append(tool)
        if reason := self._post.withheld.get(tool):
            self.notice(reason)

    def report(self, reading: Reading) -> None:
        self._news.readings.append(reading)

    def notice(self, text: str) -> None:
        self._news.notices.append(text)

    def progress(self, text: str) -> None:
        self._news.text += text

    async def _pay(self, send: Send) -> Reply:
        await self.permit()
        return await send()

    async def _keep_telling(self) -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_NEWS)
            if self._news != Report(at=self._news.at):
                await self.ask(None)


def _message(answer: Answer) -> ToolMessage:
    assert answer.message
    return answer.message
