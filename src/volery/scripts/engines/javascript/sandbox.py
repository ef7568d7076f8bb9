"""A WebAssembly instance with a clock, random bytes, bounded memory, and nothing else."""

from pathlib import Path
from typing import Any, cast

import wasmtime

from volery.scripts.engines.javascript import wasm

# About 2,000 JavaScript frames. wasmtime aborts the process if asked for over 2 MiB.
_NATIVE_STACK_BYTES = 2000 * 1024
_WASM_PAGE = 65536


class Sandbox:
    def __init__(self, code: bytes, cache_dir: Path, max_memory: int = -1) -> None:
        config = wasmtime.Config()
        config.epoch_interruption = True
        config.max_wasm_stack = _NATIVE_STACK_BYTES
        # An epoch belongs to an engine, so with one each an interrupt reaches no other sandbox.
        self._engine = wasmtime.Engine(config)
        self._cache_dir = cache_dir
        self._store = wasmtime.Store(self._engine)
        self._store.set_wasi(wasmtime.WasiConfig())
        self._store.set_limits(memory_size=max_memory)
        self.clear_interrupt()
        self._linker = wasmtime.Linker(self._engine)
        self._linker.define_wasi()
        self._exports: dict[str, Any] = {}
        self._linker.define_instance(self._store, "guest", self.link(code))
        self._memory = cast(wasmtime.Memory, self._exports["memory"])

    def link(self, code: bytes) -> wasmtime.Instance:
        """Add a module's exports. It may import those of the first, from "guest"."""
        module = wasm.compiled(self._engine, code, self._cache_dir)
        # QuickJS asks its host for modules and functions. Each such import answers 0: none.
        self._linker.define_unknown_imports_as_default_values(self._store, module)
        instance = self._linker.instantiate(self._store, module)
        self._exports.update(instance.exports(self._store))
        return instance

    def call(self, name: str, *params: int) -> Any:
        return self._exports[name](self._store, *params)

    def read_global(self, name: str) -> int:
        return int(self._exports[name].value(self._store))

    def memory(self) -> memoryview:
        """Good until the next call."""
        return memoryview(self._memory.get_buffer_ptr(self._store)).cast("B")

    def grow_to(self, size: int) -> None:
        self._memory.grow(self._store, (size - len(self.memory())) // _WASM_PAGE)

    def put(self, allocator: str, data: bytes) -> tuple[int, int]:
        """Copy data in, and return its address and size."""
        at = address(self.call(allocator, len(data)))
        if not at:
            raise MemoryError
        self.memory()[at : at + len(data)] = data
        return at, len(data)

    def interrupt(self) -> None:
        """Make the running call, or else the next, trap. Safe from any thread."""
        self._engine.increment_epoch()

    def clear_interrupt(self) -> None:
        self._store.set_epoch_deadline(1)

    def close(self) -> None:
        self._store.close()


def address(value: int) -> int:
    """wasmtime reads every i32 as signed."""
    return value & 0xFFFFFFFF
