"""A child that remembers its turns."""

import asyncio
import secrets
from typing import Any, TypeVar, Unpack, overload

from msgspec.structs import replace

from volery.library.calls import Calls
from volery.library.errors import public_errors
from volery.library.questions import Options, Questions
from volery.records import children
from volery.records.children import Child, Status, Task
from volery.records.errors import Refused
from volery.swarm.admission import Order

T = TypeVar("T")


class Session:
    """Made by `Swarm.session`."""

    def __init__(self, calls: Calls, questions: Questions, traits: Task) -> None:
        self._calls, self._questions, self._swarm = calls, questions, calls.swarm
        self._record = calls.intake.new_session(secrets.token_hex(4), traits)
        self._done: list[tuple[Child, Order]] = []
        self._turn = asyncio.Lock()
        self._is_closed = False

    @overload
    async def send(
        self, prompt: str, *, schema: None = None, **options: Unpack[Options]
    ) -> str: ...
    @overload
    async def send(self, prompt: str, *, schema: type[T], **options: Unpack[Options]) -> T: ...
    @overload
    async def send(self, prompt: str, *, schema: object, **options: Unpack[Options]) -> Any: ...
    async def send(self, prompt: str, *, schema: object = None, **options: Unpack[Options]) -> Any:
        """Like `Swarm.run`, after the turns that were sent before it."""
        async with self._turn:
            with public_errors(self._swarm):
                if self._is_closed:
                    raise Refused("The session is closed.")
                question = self._questions.read(prompt, schema, options)
                last = self._done[-1][0] if self._done else None
                order = self._calls.intake.turn(self._record, question.task, last)
                child = await self._calls.child(question, order, self._place)
            if child.status is Status.DONE:
                self._done.append((child, order))
            return question.answer(child)

    async def close(self) -> None:
        """Waits for the turns that were sent, and refuses any more."""
        async with self._turn:
            self._is_closed = True

    def _place(self, order: Order) -> Order:
        """A new turn must follow just the turns that this run of the program has seen.

        Where the stored session went on differently, they are copied into one of their own.
        """
        swarm = self._swarm
        key = self._done[-1][0].session_key if self._done else self._record.key
        seen = {child.fingerprint for child, _ in self._done}
        if all(
            turn.fingerprint in seen if turn.status is Status.DONE else turn.status.ended
            for turn in swarm.store.read.turns(key)
        ):
            return replace(order, session=self._keep(key))
        fork = self._keep(f"{self._record.key}-{secrets.token_hex(2)}")
        for child, earlier in self._done:
            self._calls.copy(child, replace(earlier, session=fork))
        return replace(order, session=fork)

    def _keep(self, key: str) -> children.Session:
        record = self._record
        session = children.Session(key, record.parent_key, record.depth, record.traits)
        self._swarm.sessions.keep(session)
        return session
