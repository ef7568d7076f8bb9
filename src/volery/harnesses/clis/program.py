"""What the coding CLIs share: how one is started, and the JSON lines on its standard streams."""

import asyncio
import re
import tempfile
from abc import ABC, abstractmethod
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import IO, ClassVar, Protocol, TypeAlias

import msgspec

from volery.host.processes import Supervisor
from volery.models.faults import tidy
from volery.models.protocol import ModelRequest
from volery.models.wires.base import Draft
from volery.records.base import Json
from volery.records.capacity import Reading
from volery.records.errors import Fault, ModelError
from volery.records.messages import ToolMessage
from volery.records.redaction import worth_hiding

DEFAULT = "default"
"""As a model's id, it leaves the choice to the CLI."""
SILENCE_SECONDS = 900
"""Both CLIs notice a stalled request well before this, so the CLI itself must hang."""
_SECRET_VARIABLE = re.compile("KEY|TOKEN|SECRET|PASSWORD")

Report: TypeAlias = Callable[[Reading], None]


class Turn(Protocol):
    """A CLI at work on one request. It stands still at each tool call, until it is answered."""

    lines: "Lines"
    model_id: str
    """The CLI's own choice, once it has replied."""
    context_window: int | None
    """Where the CLI knows better than the public list."""

    async def reply(self, on_text: Callable[[str], None]) -> Draft:
        """The model's next reply, whole. Raises ModelError."""

    async def answer(self, results: Sequence[ToolMessage]) -> None:
        """Let the CLI go on, to its next model request."""

    async def wind_up(self) -> None:
        """Hear the quota readings that the CLI still holds back."""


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
                    with suppress(msgspec.DecodeError):  # a wrapper script may print, too
                        return msgspec.json.decode(line, type=dict)
                code = await self.process.wait()
        except TimeoutError:
            raise ModelError(f"silent for {SILENCE_SECONDS} s", Fault.TRANSIENT) from None
        self._stderr.seek(0)
        last_words = self._stderr.read()[-600:].decode(errors="replace")
        was_killed = not 0 <= code < 128
        fault = Fault.TRANSIENT if was_killed else Fault.UNAVAILABLE
        raise ModelError(f"it ended with status {code}. {last_words}", fault)


class Program(ABC):
    """One CLI with one login."""

    name: ClassVar[str]
    vendor: ClassVar[str]
    package: ClassVar[str]
    login_command: ClassVar[str]
    home_variable: ClassVar[str]
    login_variables: ClassVar[tuple[str, ...]]
    """They outrank the login in a home, so an account that names its home goes without them."""

    def __init__(
        self, supervisor: Supervisor, environ: Mapping[str, str], folder: Path, home: Path | None
    ) -> None:
        self._supervisor, self._folder = supervisor, folder
        self._environ = dict(environ)
        if home:
            self._environ = {k: v for k, v in environ.items() if k not in self.login_variables}
            self._environ[self.home_variable] = str(home)

    @abstractmethod
    def turn(
        self, model_id: str, request: ModelRequest, report: Report
    ) -> AbstractAsyncContextManager[Turn]:
        """Start the CLI with none of its own tools, tell it the conversation, and set it going."""

    def explain(self, model: str, error: ModelError) -> ModelError:
        advice = f" (log in with `{self.login_command}`)" * (error.fault is Fault.CREDENTIALS)
        keys = (value for name, value in self._environ.items() if _SECRET_VARIABLE.search(name))
        message = tidy(f"{model}: {error}", worth_hiding(keys)) + advice
        return ModelError(message, error.fault, error.retry_after)

    @asynccontextmanager
    async def _start(self, *arguments: str, **variables: str) -> AsyncIterator[Lines]:
        """Never in the workspace, so that the CLI finds none of its settings or hooks."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        argv, env = [self.name, *arguments], self._environ | variables
        async with AsyncExitStack() as stack:
            stderr = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            spawning = self._supervisor.spawn(
                argv, cwd=self._folder, env=env, stdin=PIPE, stderr=stderr.fileno()
            )
            try:
                process = await stack.enter_async_context(spawning)
            except OSError as error:
                remedy = f"Install it with `npm install -g {self.package}`, or put it on PATH."
                message = f"`{self.name}` cannot be run: {error.strerror}. {remedy}"
                raise ModelError(message, Fault.UNAVAILABLE) from None
            yield Lines(process, stderr)
