"""A tool: one object that serves the native loop, scripts and MCP alike."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from volery.records.base import Json, to_json
from volery.records.messages import ToolSpec

if TYPE_CHECKING:
    from volery.host.processes import Supervisor


class Effect(StrEnum):
    """What a tool can do, which decides the grant it needs and whether it may run twice."""

    READ = "read"
    ORCHESTRATE = "orchestrate"  # spawns and waits; safe to repeat under the same `call_key`
    NETWORK = "network"
    WRITE = "write"
    SHELL = "shell"
    EXTERNAL = "external"  # someone else's code, which may do anything

    @property
    def repeatable(self) -> bool:
        return self in (Effect.READ, Effect.ORCHESTRATE, Effect.NETWORK)


@dataclass(frozen=True, slots=True)
class ToolContext:
    """Who calls, and what they may touch."""

    workspace: Path
    """Absolute, with symlinks resolved."""
    hidden: tuple[Path, ...]
    """Volery's state and settings: out of reach even where they lie inside the workspace."""
    supervisor: "Supervisor"
    network: bool = False
    """Whether a command may use the network."""
    for_model: bool = True
    """A model gets long output a page at a time. A script gets all of it, or an error."""
    session_key: str = ""
    run_id: str | None = None
    """The child that calls, if one does."""
    group_id: str | None = None
    """The group that all its spawns count in, if a script calls."""
    call_key: str = ""
    """Names this call within its swarm, and is the same after a crash."""


@dataclass(frozen=True, slots=True)
class ToolResult:
    value: Json
    """What a script gets."""
    text: str | None = None
    """What a model is shown, where that is not simply the value."""
    files: dict[str, str] = field(default_factory=dict)
    """The `file_digest` of each file that was read or written, by absolute path."""

    def for_model(self) -> str:
        if self.text is not None:
            return self.text
        return self.value if isinstance(self.value, str) else to_json(self.value)


@dataclass(frozen=True, slots=True)
class Tool:
    spec: ToolSpec
    effect: Effect
    run: Callable[[dict[str, Json], ToolContext], Awaitable[ToolResult]]
    """Checks its own arguments, and raises ToolError for whatever the caller should hear of."""
    server: str | None = None
    """The MCP server that offers it, if one does."""
    given: bool = False
    """The operator's program gave it: it needs no grant, and goes only to a child that names it."""
    for_leaves: bool = False
    """It orchestrates without spawning, so a session at the depth limit gets it too."""
