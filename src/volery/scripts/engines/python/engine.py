"""Drives Monty from park to park. guest/prelude.py is the other side."""

import asyncio
import math
import time
import zlib
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec
import pydantic_monty as monty

from volery.records.errors import ScriptError
from volery.records.scripts import Answer, Call, Program, Snapshot
from volery.scripts.engines.protocol import Returned, Step, Threw
from volery.scripts.engines.python import snapshots
from volery.scripts.engines.python.source import USE_THE_LIBRARY, describe, with_first_line
from volery.scripts.engines.python.worker import open_worker

_GUEST = Path(__file__).with_name("guest")
_GLOBALS = """
import prelude as _volery
from prelude import Failure, SwarmAgentError, SwarmRefusedError, ToolError
from prelude import all_settled, failure, log, phase, race, asyncio, console as print
args, tools = _volery.json.loads(args), _volery.Tools(tools)
"""
_BEGIN = "_volery.begin(lambda: _volery_idle(), lambda *sent: _volery_exchange(*sent))"
_CLOCKS_AND_ENTROPY = ("date.today", "datetime.now", "time.time", "os.urandom")
_NOT_AWAITED = b'"<coroutine object host_call>"'


class PythonEngine:
    def __init__(
        self,
        program: Program,
        *,
        timeout_ms: int,
        memory_limit_bytes: int,
        cache_dir: Path,
        runtimes_dir: Path,
    ) -> None:
        """`runtimes_dir` is unused: a dump needs its own release of Monty's client as well."""
        self._program = program
        self._source = with_first_line(_BEGIN, program)
        self._timeout_ms = timeout_ms
        self._memory_limit = memory_limit_bytes
        self._cache_dir = cache_dir
        self._resources = AsyncExitStack()
        self._busy = asyncio.Lock()
        self._deadline: asyncio.Timeout | None = None
        self._os = monty.OSAccess()
        self._session: monty.AsyncMontySession
        self._parked: monty.AsyncFunctionSnapshot | None = None
        self._timers: dict[int, int] = {}  # call id -> Monty's id for the future of that sleep
        self._awaiting_at = 0
        self._journal = snapshots.Journal()

    async def check(self) -> None:
        async with open_worker(self._cache_dir, self._memory_limit) as session, self._limits():
            await session.feed_run("pass")  # in the prelude's place
            try:
                await session.feed_run(with_first_line("return", self._program))
            except (monty.MontySyntaxError, monty.MontyRuntimeError) as error:
                raise ScriptError(self._describe(error)) from None

    async def start(self) -> Step:
        await self._open()
        async with self._limits():
            with monty.MountDir(host_path=_GUEST, virtual_path="/v", mode="read-only") as mount:
                await self._session.feed_run(
                    _GLOBALS + ("agents = _volery.Agents()" if self._program.agents else ""),
                    inputs={"args": self._program.args, "tools": self._program.tools},
                    mount=mount,
                )
            return await self._run(self._session.feed_start(self._source, os=self._os))

    async def deliver(self, answers: Sequence[Answer]) -> Step:
        began = time.monotonic()
        step = Step([])
        async with self._limits():
            for are_timers, group in groupby(answers, lambda answer: answer.id in self._timers):
                if self._parked is None:
                    break
                batch = list(group)
                due = [self._timers.pop(a.id, -1) for a in batch] if are_timers else []
                sent = msgspec.json.encode([] if are_timers else batch).decode()
                part = await self._run(self._parked.resume({"return_value": sent}), due)
                step = Step(step.calls + part.calls, part.ending)
        delivery = snapshots.Delivery(msgspec.json.encode(answers), _checksum(step))
        self._journal.record(delivery, time.monotonic() - began)
        return step

    async def snapshot(self) -> Snapshot:
        if not self._journal.needs_whole:
            return self._journal.take()
        async with self._limits(timed=False):
            dump = await self._session.dump()
        self._journal = snapshots.Journal(len(dump))
        whole = snapshots.Whole(dump, self._memory_limit, self._timers, self._awaiting_at)
        return await asyncio.to_thread(snapshots.pack, whole)

    async def restore(self, chain: Sequence[Snapshot]) -> None:
        whole, deliveries = await asyncio.to_thread(snapshots.unpack, list(chain))
        await self._open()
        async with self._limits(timed=False):
            dump = snapshots.with_memory_limit(whole, self._memory_limit)
            parked = await self._session.load_snapshot(dump, os=self._os)
        assert isinstance(parked, monty.AsyncFunctionSnapshot)
        self._parked, self._timers, self._awaiting_at = parked, whole.timers, whole.awaiting_at
        for delivery in deliveries:
            step = await self.deliver(msgspec.json.decode(delivery.answers, type=list[Answer]))
            if _checksum(step) != delivery.checksum:
                raise ScriptError(
                    f"{self._program.name} took another path when it was restored. "
                    "Run it again with --reuse to keep its results."
                )

    async def close(self) -> None:
        if self._deadline and not self._deadline.expired():
            self._deadline.reschedule(0)
        async with self._busy:
            await self._resources.aclose()

    async def _open(self) -> None:
        async with self._busy:
            worker = open_worker(self._cache_dir, self._memory_limit)
            self._session = await self._resources.enter_async_context(worker)

    @asynccontextmanager
    async def _limits(self, *, timed: bool = True) -> AsyncIterator[None]:
        """Monty kills its worker when a wait for it is cancelled."""
        name = self._program.name
        try:
            seconds = self._timeout_ms / 1000 if timed else None
            async with self._busy, asyncio.timeout(seconds) as self._deadline:
                yield
        except TimeoutError:
            raise ScriptError(
                f"{name} ran for {self._timeout_ms:,} ms without waiting on anything. "
                "Look for an endless loop, or raise tools.codeMode.timeoutMs.",
                resumable=True,
            ) from None
        except monty.MontyError as error:
            if isinstance(error.exception(), MemoryError):
                raise ScriptError(
                    f"{name} needs more than {self._memory_limit:,} bytes of memory. "
                    "Raise tools.codeMode.memoryLimitBytes.",
                    resumable=True,
                ) from None
            raise ScriptError(f"The sandbox of {name} failed: {error}", resumable=True) from None
        finally:
            self._deadline = None

    async def _run(self, running: Any, due: Sequence[int] = ()) -> Step:
        self._parked = None
        ending: Returned | Threw
        try:
            outcome = await self._run_to_park(await running, due)
            if not isinstance(outcome, monty.MontyComplete):
                return Step(outcome)
            ending = self._ending(outcome.output)
        except monty.MontySyntaxError as error:
            raise ScriptError(self._describe(error)) from None
        except monty.MontyRuntimeError as error:
            if isinstance(error.exception(), MemoryError):
                raise
            ending = Threw(self._describe(error))
        return Step(_decode_calls(await self._session.feed_run("_volery.drain()")), ending)

    async def _run_to_park(
        self, at: monty.AsyncSnapshot, due: Sequence[int]
    ) -> list[Call] | monty.MontyComplete:
        """`due` are the futures of the sleeps that are over."""
        sleeps: dict[int, float] = {}
        idle, pending = -1, set[int]()
        while not isinstance(at, monty.MontyComplete):
            if isinstance(at, monty.AsyncNameLookupSnapshot):
                at = await at.resume()
            elif isinstance(at, monty.AsyncFutureSnapshot):
                self._awaiting_at = at.position.start
                pending = set(at.pending_call_ids)
                sleeps = {future: wait for future, wait in sleeps.items() if future in pending}
                woken: dict[int, Any] = {f: {"return_value": None} for f in due if f in pending}
                at = await at.resume(woken or {idle: {"return_value": len(sleeps)}})
            elif at.function_name == "_volery_idle":
                idle = at.call_id
                at = await at.resume({"future": ...})
            elif at.function_name == "asyncio.sleep":
                sleeps[at.call_id] = at.args[0]
                at = await at.resume({"future": ...})
            elif at.function_name == "_volery_exchange":
                self._parked = at
                calls, last_id = at.args
                return _decode_calls(calls) + self._timer_calls(sleeps, last_id, pending)
            else:
                at = await self._answer_system_call(at)
        return at

    def _timer_calls(self, sleeps: dict[int, float], last_id: int, pending: set[int]) -> list[Call]:
        calls = []
        for call_id in [id for id, future in self._timers.items() if future not in pending]:
            del self._timers[call_id]
            calls.append(Call(0, "cancel", msgspec.Raw(b'{"id":%d}' % call_id)))
        for call_id, (future, seconds) in enumerate(sleeps.items(), last_id - len(sleeps) + 1):
            self._timers[call_id] = future
            ms = math.ceil(min(seconds * 1000, 2**53))
            calls.append(Call(call_id, "timer", msgspec.Raw(b'{"ms":%d}' % ms)))
        return calls

    async def _answer_system_call(self, at: monty.AsyncFunctionSnapshot) -> monty.AsyncSnapshot:
        name = at.function_name
        if not at.is_os_function:
            return await at.resume({"exception": NameError(f"name '{name}' is not defined")})
        if name == "import":
            return await at.resume_not_handled()
        if name in _CLOCKS_AND_ENTROPY:
            self._journal.spoil()
            return await at.resume_auto()
        advice = (
            "Use `await asyncio.sleep(seconds)`."
            if name == "time.sleep"
            else f"It has no files or environment: use `tools` and `args`. {USE_THE_LIBRARY}"
        )
        return await at.resume({"exception": OSError(f"A script cannot call {name}. {advice}")})

    def _ending(self, output: object) -> Returned | Threw:
        try:
            value = msgspec.json.encode(output, enc_hook=_plain)
            if _NOT_AWAITED in value:
                raise TypeError("it holds a call that was never awaited")
        except (TypeError, ValueError, RecursionError) as error:
            return Threw(f"TypeError: The value of {self._program.name} is not JSON: {error}.")
        return Returned(value)

    def _describe(self, error: monty.MontyRuntimeError | monty.MontySyntaxError) -> str:
        awaiting_line = self._source.encode()[: self._awaiting_at].count(b"\n")
        return describe(error, self._program.name, awaiting_line)


def _plain(value: object) -> object:
    if isinstance(value, monty.MontyClassProxy):
        return value.attributes
    raise TypeError(f"it holds a value of type {type(value).__name__}")


def _decode_calls(text: str) -> list[Call]:
    try:
        return msgspec.json.decode(text, type=list[Call])
    except (msgspec.DecodeError, TypeError, RecursionError) as error:
        raise ScriptError(f"The script sent a call that cannot be read: {error}") from None


def _checksum(step: Step) -> int:
    """Notes are left out: one may print an object's address, which a restore changes."""
    return zlib.crc32(msgspec.json.encode([call for call in step.calls if call.id]))
