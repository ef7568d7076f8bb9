"""What the bridge needs of a sandbox. An engine knows calls and answers, and nothing of agents."""

from collections.abc import Sequence
from typing import Protocol

import msgspec

from volery.records.scripts import Answer, Call, Snapshot


class Returned(msgspec.Struct):
    value: bytes
    """As JSON."""


class Threw(msgspec.Struct):
    message: str
    """Fit to show: the error's name, its message and the user's own FILE:LINE."""


class Step(msgspec.Struct):
    """What a script did between two parks."""

    calls: list[Call]
    ending: Returned | Threw | None = None


class Engine(Protocol):
    """One VM. Its methods are called one at a time, and none blocks the event loop.

    `start` and `deliver` raise ScriptError when the script breaks a limit, and the engine is then
    good only for `close`.
    """

    async def check(self) -> None:
        """Raise ScriptError if the program does not compile. Runs none of it."""

    async def start(self) -> Step: ...

    async def deliver(self, answers: Sequence[Answer]) -> Step:
        """Settle these calls in order, and run on. An answer that nothing waits for is dropped."""

    async def snapshot(self) -> Snapshot:
        """The whole state, or what changed in it since the last snapshot or restore."""

    async def restore(self, chain: Sequence[Snapshot]) -> None:
        """In place of `start`: take up a whole snapshot and the changes that followed it."""

    async def close(self) -> None:
        """Free the VM, and interrupt it if it is running."""
