"""QuickJS in a sandbox: text goes in, the script runs until it parks, and text comes out."""

from pathlib import Path

import wasmtime

from volery.records.errors import ScriptError
from volery.scripts.engines.javascript.sandbox import Sandbox, address

# QuickJS can swallow a failed allocation, and a promise with it. So memory may grow a little
# past the limit, where the host sees it. An allocation too big for that leaves room to throw.
_HEADROOM_BYTES = 2 << 20
_STACK_TRAPS = (wasmtime.TrapCode.STACK_OVERFLOW, wasmtime.TrapCode.MEMORY_OUT_OF_BOUNDS)


class Vm:
    """Blocks, and is of no use after an error. Its `sandbox` is how it is interrupted or closed."""

    def __init__(self, code: bytes, cache_dir: Path, timeout_ms: int, memory_limit: int) -> None:
        self.code = code
        self.hook = 0
        """A handle to the prelude's one entry point."""
        self._bytes_since_collection = 0
        self._timeout_ms = timeout_ms
        self._memory_limit = memory_limit
        self.sandbox = Sandbox(code, cache_dir, max(memory_limit, 1 << 20) + _HEADROOM_BYTES)
        self.sandbox.link(Path(__file__).with_name("driver.wat").read_bytes())
        # The C stack comes first in memory. It grows down, and is empty between steps.
        self._stack_top = self.sandbox.read_global("__stack_pointer")

    def boot(self, prelude: bytes) -> None:
        self.hook = self.sandbox.call("boot", *self.sandbox.put("qjs_alloc", prelude))

    def step(self, message: bytes) -> bytes:
        try:
            self._collect_if_due(len(message))
            at, size = self.sandbox.call("step", self.hook, *self.sandbox.put("qjs_alloc", message))
        except wasmtime.Trap as trap:
            raise self._explain(trap) from None
        except MemoryError:
            raise self.out_of_memory() from None
        memory = self.sandbox.memory()
        if len(memory) > self._memory_limit:
            raise self.out_of_memory()
        return bytes(memory[address(at) :][: address(size)])

    def image(self) -> memoryview:
        """The whole state of a parked VM."""
        return self.sandbox.memory()[self._stack_top :]

    def restore(self, image: bytearray, hook: int) -> None:
        if self._stack_top + len(image) > self._memory_limit:
            raise self.out_of_memory()
        self.sandbox.grow_to(self._stack_top + len(image))
        self.image()[:] = image
        self.hook = hook

    def out_of_memory(self) -> ScriptError:
        return ScriptError(
            f"The script ran out of memory: it may use {self._memory_limit:,} bytes "
            "(tools.codeMode.memoryLimitBytes).",
            resumable=True,
        )

    def _collect_if_due(self, incoming: int) -> None:
        # This build of QuickJS times its collector by the count of allocations and not their
        # size, so dead cycles that hold long answers would pile up.
        self._bytes_since_collection += incoming
        if self._bytes_since_collection > self._memory_limit // 16:
            self._bytes_since_collection = 0
            self.sandbox.call("run_gc")

    def _explain(self, trap: wasmtime.Trap) -> ScriptError:
        if len(self.sandbox.memory()) > self._memory_limit:
            return self.out_of_memory()
        if trap.trap_code == wasmtime.TrapCode.INTERRUPT:
            return ScriptError(
                f"The script ran for {self._timeout_ms:,} ms without waiting for anything "
                "(tools.codeMode.timeoutMs). Is there an endless loop?",
                resumable=True,
            )
        if trap.trap_code in _STACK_TRAPS:
            return ScriptError("The script overflowed its stack: recursion or nesting is too deep.")
        # The Rust around QuickJS aborts when it cannot allocate.
        return self.out_of_memory()
