"""A coding CLI in the place of the native loop's model.

The CLI logs in and talks to its vendor. It has no tools but Volery's, and it waits at each call
while the native loop runs it. So policy, records, budgets and recovery are the native loop's own.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, aclosing, suppress
from functools import cache

from msgspec.structs import replace

from volery.config.schema import ModelEntry
from volery.harnesses.clis.program import Program
from volery.harnesses.clis.turn import Report, Turn
from volery.harnesses.native import NativeHarness
from volery.harnesses.protocol import AttemptSpec, Port
from volery.models.prices import Terms
from volery.models.protocol import ModelRequest, Reply
from volery.models.wires.base import parse_arguments
from volery.records.base import to_json
from volery.records.children import Outcome, Step
from volery.records.errors import ModelError
from volery.records.messages import AssistantMessage, Stop, ToolMessage

IDLE_SECONDS = 30.0
"""A CLI is large, and would time a call out. After a slower tool a new one takes over."""
WIND_UP_SECONDS = 2.0


class CliHarness:
    def __init__(self, program: Program) -> None:
        self._program = program

    def priced(self, model: str) -> bool:
        return _terms(self._program.vendor, model.partition("/")[2]).priced

    async def run(self, spec: AttemptSpec, past: Sequence[Step], port: Port) -> Outcome:
        async with aclosing(CliModel(self._program, spec.model, port.report)) as model:
            outcome = await NativeHarness(lambda _: model).run(spec, past, port)
            await model.wind_up()
            return outcome


class CliModel:
    """Keeps one CLI for as long as each request only adds the results that it waits for."""

    calls_tools = True

    def __init__(self, program: Program, name: str, report: Report) -> None:
        self._program, self._name, self._report = program, name, report
        self._id = name.partition("/")[2]
        self._stack = AsyncExitStack()
        self._turn: Turn | None = None
        self._told: ModelRequest | None = None
        """The conversation as the waiting CLI knows it."""
        self._idle: asyncio.TimerHandle | None = None
        self._terms = _terms(program.vendor, self._id)
        self._window: int | None = None

    @property
    def context_window(self) -> int | None:
        return self._window or self._terms.context_window

    @property
    def priced(self) -> bool:
        return self._terms.priced

    async def complete(self, request: ModelRequest, on_text: Callable[[str], None]) -> Reply:
        try:
            turn = await self._turn_for(request)
            draft = await turn.reply(on_text)
        except ModelError as error:
            await self.aclose()  # or it would try again, behind the back of the pacer
            raise self._program.explain(self._name, error) from None
        message = draft.message(self._name)
        draft.tokens.estimate_missing(len(to_json(request)), message)
        self._terms, self._window = _terms(self._program.vendor, turn.model_id), turn.context_window
        if _holds_cli(message, request):
            self._told = replace(request, messages=[*request.messages, message])
            self._idle = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._let_go)
        else:
            self._let_go()
        return Reply(message, self._terms.usage(draft.tokens))

    async def wind_up(self) -> None:
        if self._turn and self._told:
            with suppress(ModelError, TimeoutError):
                async with asyncio.timeout(WIND_UP_SECONDS):
                    await self._turn.wind_up()

    async def aclose(self) -> None:
        self._let_go()
        await self._stack.aclose()

    async def _turn_for(self, request: ModelRequest) -> Turn:
        if self._turn and self._told and (results := _only_results(self._told, request)):
            self._stop_waiting()
            await self._turn.answer(results)
        else:
            await self.wind_up()
            await self.aclose()
            turn = self._program.turn(self._id, request, self._report)
            self._turn = await self._stack.enter_async_context(turn)
        return self._turn

    def _stop_waiting(self) -> None:
        self._told = None
        if self._idle:
            self._idle.cancel()

    def _let_go(self) -> None:
        self._stop_waiting()
        if self._turn:
            self._turn.lines.process.kill()
            self._turn = None


def _holds_cli(reply: AssistantMessage, request: ModelRequest) -> bool:
    """A CLI answers a bad call by itself, and then its conversation is no longer ours."""
    names = {tool.name for tool in request.tools}
    sound = [c.name in names and parse_arguments(c.arguments) is not None for c in reply.calls]
    return reply.stop is Stop.COMPLETE and bool(sound) and all(sound)


def _only_results(told: ModelRequest, request: ModelRequest) -> list[ToolMessage] | None:
    """The tool results that `request` adds to `told`, if nothing else has changed."""
    results = [m for m in request.messages[len(told.messages) :] if isinstance(m, ToolMessage)]
    return results if replace(told, messages=[*told.messages, *results]) == request else None


@cache
def _terms(vendor: str, model_id: str) -> Terms:
    return Terms(ModelEntry(id=model_id), vendor)
