"""The globals of a Volery script in Python. Nothing here needs importing.

Top-level `await` works. The script's value is its last expression, or a top-level `return`.

    # Fan out.
    notes = await asyncio.gather(*[agents.run(f"Review {path}") for path in args])

    # Loop until a gate passes.
    while not (await agents.run("Do the tests pass?", schema={"type": "boolean"})):
        await agents.run("Fix the failing tests")

    # Take the first to finish. The others are killed.
    answer = await race(*[agents.run(prompt) for prompt in prompts])

The sandbox runs a subset of Python, with no files, network or packages. It has asyncio (gather,
create_task, wait, sleep), collections, dataclasses, datetime, functools, itertools, json, math,
random, re and statistics. It lacks yield, del, async with, decorators on methods, subclasses of
Exception, Semaphore, Queue, Task.cancel (use race) and return_exceptions (use all_settled).
"""

from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Literal, TypedDict, TypeVar, Unpack

_T = TypeVar("_T")

class Options(TypedDict, total=False):
    schema: dict[str, Any]  # a JSON Schema: the result is then a value that fits it, and not text
    label: str
    phase: str
    model: str
    agent_id: str
    thinking: str
    fast_mode: bool | Literal["auto"]
    timeout_seconds: float
    tools: list[str]  # narrows the child's tools; [] gives it none
    key: str  # tells calls apart for --reuse
    isolation: Literal["worktree"]
    branch: str
    base: str
    placement: str

class Session:
    """A child that remembers its turns."""

    async def send(self, prompt: str, **options: Unpack[Options]) -> Any: ...
    async def close(self) -> None: ...

class Agents:
    async def run(self, prompt: str, **options: Unpack[Options]) -> Any: ...
    async def session(self, system: str, **options: Unpack[Options]) -> Session: ...

class Tools:
    """Such as `await tools.read(path="a.txt")`. One dict may stand for the keywords."""

    def __getattr__(self, name: str) -> Callable[..., Coroutine[Any, Any, Any]]: ...

class SwarmAgentError(Exception):
    """A child failed, was killed, timed out or missed its schema. `failure` gives the details."""

class SwarmRefusedError(Exception):
    """A cap, or a mistake in the settings."""

class ToolError(Exception): ...

class Failure:
    name: str
    message: str
    run_id: str | None
    status: Literal["failed", "killed", "timeout"] | None
    result: str | None  # the child's raw text
    schema_error: str | None
    code: str | None  # of a ToolError

agents: Agents
tools: Tools
args: Any

def phase(title: str) -> None: ...
def log(message: object) -> None: ...
def failure(error: Exception) -> Failure: ...
async def race(*awaitables: Awaitable[_T]) -> _T:
    """The first result or error. A loser that is itself a call, such as agents.run(), is killed."""

async def all_settled(*awaitables: Awaitable[_T]) -> list[_T | Failure]:
    """Like gather, with a Failure in place of each error. SwarmRefusedError is still raised."""
