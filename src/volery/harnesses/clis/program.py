"""What the coding CLIs share in how they are started."""

import re
import tempfile
from abc import ABC, abstractmethod
from asyncio.subprocess import PIPE
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import ClassVar

from volery.harnesses.clis.turn import Lines, Report, Turn
from volery.host.processes import Supervisor
from volery.models.faults import tidy
from volery.models.protocol import ModelRequest
from volery.records.errors import Fault, ModelError
from volery.records.redaction import worth_hiding

_SECRET_VARIABLE = re.compile("KEY|TOKEN|SECRET|PASSWORD")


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
