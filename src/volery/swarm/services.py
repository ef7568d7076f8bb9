"""What the gateway hands down to a swarm."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Protocol, TypeAlias

import msgspec

from volery.accounts.directory import Account
from volery.accounts.pacing import Pacer
from volery.accounts.pool import Pool
from volery.config.agents import Roster
from volery.config.schema import Settings
from volery.harnesses.protocol import Harness
from volery.host.paths import SwarmFolder
from volery.records.base import Json
from volery.records.children import Task
from volery.records.events import Downloading
from volery.swarm.groups import Lane
from volery.swarm.roles import Role
from volery.tools.protocol import Tool, ToolContext

if TYPE_CHECKING:
    from volery.swarm.runs import Run

Approver: TypeAlias = Callable[[str, dict[str, Json]], Awaitable[bool]]


class Runners(Protocol):
    """The accounts, and what runs a model on each. An `account` is a declared one's name."""

    pool: Pool

    def resolve(self, model: str | None) -> str:
        """Its `provider/id`, or the default model's. Raises UsageError."""

    def accounts_for(self, task: Task) -> Sequence[Account]:
        """Those that may pay for it, each with the model that it would run. Raises UsageError."""

    def harness(self, model: str, placement: str | None, account: str | None = None) -> Harness:
        """Raises UsageError for a placement that the settings do not define."""

    def is_set_up(self, model: str) -> bool:
        """Whether the settings or flags name its provider. A key in the environment is no grant."""

    def pacer(self, model: str, account: str | None = None) -> Pacer: ...

    def report_downloads(self, hear: Callable[[Downloading], None]) -> None: ...

    async def try_out(self, model: str | None) -> str:
        """Says what state the model is in. Raises VoleryError if it cannot be used."""


class Services(msgspec.Struct, kw_only=True):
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
    role_of: Callable[["Run"], Role] = Role
