"""Durable swarms of LLM agents, run from ordinary code."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "Session",
    "Swarm",
    "SwarmAgentError",
    "SwarmPausedError",
    "SwarmRefusedError",
    "SwarmStoppedError",
    "Usage",
    "UsageError",
    "VoleryError",
]

if TYPE_CHECKING:
    from volery.library import (
        Session,
        Swarm,
        SwarmAgentError,
        SwarmPausedError,
        SwarmRefusedError,
        SwarmStoppedError,
        Usage,
        UsageError,
        VoleryError,
    )
else:  # out of a type checker's sight, so that it still catches a misspelt name

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'volery' has no attribute {name!r}")
        return getattr(import_module("volery.library"), name)

    def __dir__():
        return [*globals(), *__all__]
