"""The swarm as a program holds it."""

import asyncio
import math
import os
import sys
import threading
from collections.abc import Iterable
from contextlib import AsyncExitStack
from types import TracebackType
from typing import Any, Self, TypeVar, Unpack, overload

import msgspec

from volery.gateway.gateway import new_header
from volery.library.calls import GROUP_ID
from volery.library.errors import public_errors
from volery.library.owning import Opened, owning
from volery.library.questions import Options
from volery.library.session import Session
from volery.records.errors import UsageError
from volery.records.events import LONGEST_NOTE, Event, Logged, Phase
from volery.records.messages import Usage
from volery.records.swarms import Grant, SwarmKind

T = TypeVar("T")


class Swarm:
    """Runs children for a Python program. Running it again with the same id resumes it.

        async with volery.Swarm("triage") as swarm:
            print(await swarm.run("Name a bird"))

    The keywords are the flags of `volery run`, with `wait_for_reset` in seconds.
    """

    def __init__(
        self,
        id: str | None = None,
        *,
        model: str | None = None,
        pool: Iterable[str] | None = None,
        workspace: str | os.PathLike[str] | None = None,
        allow: Iterable[str] | None = None,
        max_concurrent: int | None = None,
        max_total: int | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        wait_for_reset: float | None = None,
        config: str | os.PathLike[str] | None = None,
        progress: bool = True,
    ) -> None:
        grant = Grant(
            model=model,
            pool=_words(pool),
            workspace=None if workspace is None else os.fspath(workspace),
            allow=_words(allow),
            max_concurrent=max_concurrent,
            max_total=max_total,
            max_tokens=max_tokens,
            max_cost=max_cost,
            wait_for_reset=wait_for_reset,
            config=None if config is None else os.fspath(config),
        )
        _check(grant)
        name = sys.argv[0] if sys.argv and sys.argv[0] else "python"
        self._header = new_header(id, SwarmKind.LIBRARY, name, grant)
        self._progress = progress
        self._stack = AsyncExitStack()
        self._entered: Opened | None = None
        self._holder: tuple[asyncio.Event, asyncio.Task[None]] | None = None

    @property
    def id(self) -> str:
        return self._header.id

    @property
    def usage(self) -> Usage:
        """What the swarm has spent, over every run of the program."""
        return self._opened.swarm.usage

    async def open(self) -> Self:
        """With `close`, for where one `async with` will not do, as across a notebook's cells."""
        closing = asyncio.Event()
        await self.__aenter__()

        async def hold() -> None:  # a loop that ends cancels this, which pauses the swarm
            async with AsyncExitStack() as stack:
                stack.push_async_exit(self)
                await closing.wait()

        self._holder = closing, asyncio.create_task(hold())
        await asyncio.sleep(0)  # a task that has not begun would not hear of its cancellation
        return self

    async def close(self) -> None:
        if self._holder:
            closing, holding = self._holder
            closing.set()
            await holding

    async def __aenter__(self) -> Self:
        self._entered = await self._stack.enter_async_context(owning(self._header, self._progress))
        self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        await self._stack.__aexit__(kind, error, traceback)

    @overload
    async def run(self, prompt: str, *, schema: None = None, **options: Unpack[Options]) -> str: ...
    @overload
    async def run(self, prompt: str, *, schema: type[T], **options: Unpack[Options]) -> T: ...
    @overload
    async def run(self, prompt: str, *, schema: object, **options: Unpack[Options]) -> Any: ...
    async def run(self, prompt: str, *, schema: object = None, **options: Unpack[Options]) -> Any:
        """Run a child, and return its text or a value that fits `schema`. Cancelling kills it.

        `schema` is a JSON Schema, or a type such as a Pydantic model or a dataclass.
        """
        opened = self._opened
        with public_errors(opened.swarm):
            question = opened.questions.read(prompt, schema, options)
            child = await opened.calls.child(question, opened.calls.intake.order(question.task))
        return question.answer(child)

    async def session(self, system: str = "", **options: Unpack[Options]) -> Session:
        """Open a child that remembers its turns. The options hold for each of them."""
        opened = self._opened
        with public_errors(opened.swarm):
            traits = opened.questions.read(system, None, options).task
            traits.instructions, traits.prompt = traits.prompt or None, ""
            return Session(opened.calls, opened.questions, traits)

    def phase(self, title: str) -> None:
        """Put the children that start from now on in a row of this name."""
        self._opened.questions.phase = _note(title)
        self._emit(Phase(GROUP_ID, _note(title)))

    def log(self, message: object) -> None:
        self._emit(Logged(GROUP_ID, _note(message)))

    @property
    def _opened(self) -> Opened:
        if not self._entered:
            raise UsageError("The swarm is not open. Use `async with volery.Swarm(...) as swarm`.")
        return self._entered

    def _emit(self, event: Event) -> None:
        opened = self._opened
        if threading.get_ident() != self._thread:  # as in a tool that is a plain function
            self._loop.call_soon_threadsafe(self._emit, event)
        elif not opened.swarm.halt:
            opened.swarm.log.emit(event)


def _words(given: Iterable[str] | None) -> tuple[str, ...] | None:
    if given is None:
        return None
    words = given.split(",") if isinstance(given, str) else given
    return tuple(filter(None, map(str.strip, words)))


def _check(grant: Grant) -> None:
    for field in msgspec.structs.fields(grant):
        try:
            value = msgspec.convert(getattr(grant, field.name), field.type)
        except msgspec.ValidationError as error:
            raise UsageError(f"{field.name} is not valid. {error}.") from None
        may_be_zero = field.name == "wait_for_reset" and value == 0
        if isinstance(value, int | float) and not (0 < value < math.inf or may_be_zero):
            raise UsageError(f"{field.name} must be above 0.")


def _note(message: object) -> str:
    return str(message)[:LONGEST_NOTE].encode(errors="replace").decode()
