"""What the gateway hands down to a swarm."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from volery.accounts.pacing import Pacer
from volery.config.agents import Roster
from volery.config.schema import Settings
from volery.harnesses.protocol import Harness
from volery.host.paths import SwarmFolder
from volery.records.base import Json
from volery.swarm.groups import Lane
from volery.tools.protocol import Tool, ToolContext

Approver: TypeAlias = Callable[[str, dict[str, Json]], Awaitable[bool]]


class Runners(Protocol):
    """The models, and what runs them."""

    def resolve(self, model: str | None) -> str:
        """Its `provider/id`, or the default model's. Raises UsageError."""

    def harness(self, model: str, placement: str | None) -> Harness:
        """Raises UsageError for a placement that the settings do not define."""

    def is_set_up(self, model: str) -> bool:
        """Whether the settings or flags name its provider. A key in the environment is no grant."""

    def pacer(self, model: str) -> Pacer: ...


@dataclass(slots=True, kw_only=True)
class Services:
    settings: Settings
    folder: SwarmFolder
    roster: Roster
    runners: Runners
    lane: Lane
    tools: dict[str, Tool]
    grants: frozenset[str]
    context: ToolContext
    """What each tool call's own context starts from."""
    secrets: frozenset[str]
    exists: Callable[[str], bool]
    """Whether any swarm has a child of this runId."""
    approver: Approver | None = None
    """Asks the operator about a call that the operator's own session makes."""
