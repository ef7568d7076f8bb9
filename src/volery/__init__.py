"""Durable swarms of LLM agents, run from ordinary code."""

TYPE_CHECKING = False  # importing `typing` takes 10 ms, in which Ctrl-C prints a traceback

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
        import volery.library

        return getattr(volery.library, name)

    def __dir__():
        return [*globals(), *__all__]
