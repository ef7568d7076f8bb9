"""Python scripts, run in the Monty interpreter."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from volery.scripts.engines.python.engine import PythonEngine

__all__ = ["PythonEngine", "declarations"]


def declarations() -> str:
    """The stub that describes a script's globals."""
    return Path(__file__).with_name("script.pyi").read_text(encoding="utf-8")


def __getattr__(name: str) -> object:
    # Monty is slow to import, and a caller of `declarations` does not need it.
    if name != "PythonEngine":
        raise AttributeError(name)
    from volery.scripts.engines.python.engine import PythonEngine

    return PythonEngine
