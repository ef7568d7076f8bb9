"""What the coding CLIs share while they run: JSON lines, and tool calls that wait for Volery."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO, TypeAlias

import msgspec

from volery.host.processes import MAX_LINE_BYTES, Process
from volery.models.protocol import ModelRequest
from volery.models.wires.base import Draft
from volery.records.base import Json
from volery.records.capacity import Reading
from volery.records.errors import Fault, ModelError
from volery.records.messages import ToolMessage

DEFAULT = "default"
"""As a model's id, it leaves the choice to the CLI."""
SILENCE_SECONDS = 900
"""Both CLIs notice a stalled request well before this, so the CLI itself must hang."""

Report: TypeAlias = Callable[[Reading], None]


class Lines:
    def __init__(self, process: Process, stderr: IO[bytes]) -> None:
        assert process.stdin
        assert process.stdout
        self.process = process
        self._stdin, self._stdout, self._stderr = process.stdin, process.stdout, stderr

    def send(self, message: dict[str, Json]) -> None:
        if not self._stdin.is_closing():  # `receive` will tell why
            self._stdin.write(msgspec.json.encode(message) + b"\n")

    async def receive(self) -> dict[str, Json]:
        try:
            async with asyncio.timeout(SILENCE_SECONDS):
                while line := await self._stdout.readline():
                    with suppress(ValueError):  # a wrapper script may print, too
                        return msgspec.json.decode(line, type=dict)
                code = await self.process.wait()
        except TimeoutError:
            raise ModelError(f"silent for {SILENCE_SECONDS} s", Fault.TRANSIENT) from None
        except ValueError:
            too_long = f"the reply is over {MAX_LINE_BYTES >> 20} MiB"
            raise ModelError(too_long, Fault.REQUEST) from None
        self._stderr.seek(0)
        last_words = self._stderr.read()[-600:].decode(errors="replace")
        was_killed = not 0 <= code < 128
        fault = Fault.TRANSIENT if was_killed else Fault.UNAVAILABLE
        raise ModelError(f"it ended with status {code}. {last_words}", fault)


class Turn(ABC):
    """A CLI at work on one request. It stands still at each tool call, until it is answered."""

    def __init__(self, lines: Lines, model_id: str, request: ModelRequest, report: Report) -> None:
        self.lines, self._request, self._report = lines, request, report
        self.model_id = model_id
        """The CLI's own choice, once it has replied."""
        self.context_window: int | None = None
        """Where the CLI knows better than the public list."""
        self._calls: dict[str, dict[str, Json]] = {}
        self._results: dict[str, ToolMessage] = {}

    @abstractmethod
    async def reply(self, on_text: Callable[[str], None]) -> Draft:
        """The model's next reply, whole. Raises ModelError."""

    async def answer(self, results: Sequence[ToolMessage]) -> None:
        """Let the CLI go on, to its next model request."""
        self._results = {result.call_id: result for result in results}
        self._pair_calls()

    @abstractmethod
    async def wind_up(self) -> None:
        """Hear the quota readings that the CLI still holds back."""

    @abstractmethod
    def _send_result(self, call: dict[str, Json], result: ToolMessage) -> None:
        """`call` is the line in which the CLI asked for it."""

    def _hear_call(self, call_id: str, line: dict[str, Json]) -> None:
        self._calls[call_id] = line
        self._pair_calls()

    def _pair_calls(self) -> None:
        """A result may be ready before the CLI asks for it."""
        for call_id in self._calls.keys() & self._results.keys():
            self._send_result(self._calls.pop(call_id), self._results.pop(call_id))
