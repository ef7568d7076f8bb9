"""Python scripts, run in the Monty interpreter. script.pyi describes a script's globals."""

from volery.scripts.engines.python.engine import PythonEngine

__all__ = ["PythonEngine"]
