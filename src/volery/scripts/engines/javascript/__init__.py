"""JavaScript and TypeScript, in QuickJS on WebAssembly. wasmtime loads only when a script does."""

from volery.scripts.engines.javascript.engine import JavaScriptEngine
from volery.scripts.engines.javascript.prelude import declarations

__all__ = ["JavaScriptEngine", "declarations"]
