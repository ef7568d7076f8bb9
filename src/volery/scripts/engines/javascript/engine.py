"""The Engine protocol over one VM, which runs on a thread of its own."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

import msgspec

from volery.records.children import MAX_PROMPT_CHARACTERS
from volery.records.errors import ScriptError
from volery.records.scripts import Answer, Call, Language, Program, Snapshot
from volery.records.surrogates import mend_surrogates
from volery.scripts.engines.javascript.prelude import declarations, prelude
from volery.scripts.engines.protocol import Returned, Step, Threw

if TYPE_CHECKING:
    from volery.scripts.engines.javascript.pages import PageChain
    from volery.scripts.engines.javascript.vm import Vm

T = TypeVar("T")

# Well above what the sandbox lets a script use, so that deep recursion traps and never crashes.
_THREAD_STACK_BYTES = 8 << 20
_STOPPED = "The script was stopped."


class _Outbox(msgspec.Struct, array_like=True):
    calls: list[Call]
    state: Literal["parked", "returned", "threw", "exhausted"]
    detail: msgspec.Raw
    """The value, or the error's message."""


_decode_outbox = msgspec.json.Decoder(_Outbox).decode


class JavaScriptEngine:
    _vm: "Vm"
    _pages: "PageChain"

    def __init__(
        self,
        program: Program,
        *,
        timeout_ms: int,
        memory_limit_bytes: int,
        cache_dir: Path,
        runtimes_dir: Path,
    ) -> None:
        self._program = program
        self._timeout_ms = timeout_ms
        self._memory_limit = memory_limit_bytes
        self._cache_dir = cache_dir
        self._runtimes_dir = runtimes_dir
        self._thread: ThreadPoolExecutor | None = None
        self._compiled = False
        self._running = False

    async def check(self) -> None:
        if self._compiled:
            return
        step = await self._step(await self._on_thread(self._boot))
        if isinstance(step.ending, Threw):
            raise ScriptError(step.ending.message)
        self._compiled = True

    async def start(self) -> Step:
        await self.check()
        return await self._step(b'["start"]')

    async def deliver(self, answers: Sequence[Answer]) -> Step:
        return await self._step(msgspec.json.encode(("deliver", answers)))

    async def snapshot(self) -> Snapshot:
        return await self._on_thread(self._snapshot)

    async def restore(self, chain: Sequence[Snapshot]) -> None:
        await self._on_thread(lambda: self._restore(chain))

    async def close(self) -> None:
        thread, self._thread = self._thread, None
        if thread:
            if self._running:
                self._vm.sandbox.interrupt()
            freed = thread.submit(self._free)
            thread.shutdown(wait=False)
            await asyncio.shield(asyncio.wrap_future(freed))

    async def _step(self, message: bytes) -> Step:
        if not self._thread:
            raise ScriptError(_STOPPED)
        sandbox = self._vm.sandbox
        sandbox.clear_interrupt()
        alarm = asyncio.get_running_loop().call_later(self._timeout_ms / 1000, sandbox.interrupt)
        self._running = True
        try:
            return await self._on_thread(lambda: self._read(self._vm.step(message)))
        except asyncio.CancelledError:
            sandbox.interrupt()
            raise
        except ScriptError:
            if not self._thread:
                raise ScriptError(_STOPPED) from None
            raise
        finally:
            self._running = False
            alarm.cancel()

    def _on_thread(self, work: Callable[[], T]) -> asyncio.Future[T]:
        if not self._thread:
            self._thread = ThreadPoolExecutor(1, "volery-javascript")
            usual = threading.stack_size(_THREAD_STACK_BYTES)
            self._thread.submit(int)  # The first job starts the thread.
            threading.stack_size(usual)
        return asyncio.wrap_future(self._thread.submit(work))

    # The rest runs on the thread, and so do the imports of wasmtime.

    def _boot(self) -> bytes:
        """Make a VM, and return the message that loads the program into it."""
        from volery.scripts.engines.javascript import pages, wasm

        code = wasm.bundled("_guest.wasm")
        self._open(code, pages.PageChain(wasm.digest(code)))
        self._vm.boot(prelude())
        program, source_map = self._program, None
        if program.language is Language.TYPESCRIPT:
            from volery.scripts.engines.javascript.typescript import strip_types

            source, source_map = strip_types(program.name, program.source, self._cache_dir)
            program = msgspec.structs.replace(program, source=source)
        fields = msgspec.structs.asdict(program) | {"max_prompt": MAX_PROMPT_CHARACTERS}
        return msgspec.json.encode(("load", fields, source_map, declarations()))

    def _restore(self, chain: Sequence[Snapshot]) -> None:
        from volery.scripts.engines.javascript import pages, wasm

        saved = pages.PageChain.replay(chain)
        self._open(wasm.kept(saved.runtime, self._runtimes_dir), saved)
        self._vm.restore(saved.image, saved.hook)

    def _open(self, code: bytes, pages: "PageChain") -> None:
        from volery.scripts.engines.javascript.vm import Vm

        self._free()
        self._vm = Vm(code, self._cache_dir, self._timeout_ms, self._memory_limit)
        self._pages = pages

    def _snapshot(self) -> Snapshot:
        from volery.scripts.engines.javascript import wasm

        if not self._pages.image:
            wasm.keep(self._vm.code, self._runtimes_dir)
        return self._pages.record(self._vm.image(), self._vm.hook)

    def _read(self, text: bytes) -> Step:
        try:
            outbox = _decode_outbox(mend_surrogates(text))
            match outbox.state:
                case "parked":
                    return Step(outbox.calls)
                case "returned":
                    return Step(outbox.calls, Returned(bytes(outbox.detail)))
                case "threw":
                    return Step(outbox.calls, Threw(msgspec.json.decode(outbox.detail, type=str)))
                case "exhausted":
                    raise self._vm.out_of_memory()
        except (msgspec.DecodeError, RecursionError) as error:
            raise ScriptError(f"The script sent a value that cannot be read: {error}") from None

    def _free(self) -> None:
        if hasattr(self, "_vm"):
            self._vm.sandbox.close()
            del self._vm, self._pages
