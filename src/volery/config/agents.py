"""Settings and flags, merged into what each agent is and may do."""

from collections import Counter
from collections.abc import Iterator
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from volery.config.schema import (
    AgentEntry,
    CodeModeSettings,
    Permission,
    Settings,
    SwarmSettings,
)
from volery.records.base import overlay
from volery.records.errors import Refused, UsageError
from volery.records.messages import FastMode, Thinking
from volery.records.suggest import nearest
from volery.records.swarms import Grant

_CEILINGS = {
    "max_concurrent": 1_000,
    "max_children_per_group": 10_000,
    "max_total_per_group": 100_000,
    "wait_timeout_seconds_max": 86_400,
    "max_pending_tool_calls": 128,
}


class SwarmLimits(msgspec.Struct, frozen=True):
    enabled: bool
    max_concurrent: int = 8
    max_children_per_group: int = 50
    max_total_per_group: int = 200
    wait_timeout_seconds_max: int = 600
    default_agent_id: str = ""
    max_tokens: int | None = None
    max_cost_usd: float | None = None


class CodeLimits(msgspec.Struct, frozen=True):
    enabled: bool
    timeout_ms: int = 10_000
    memory_limit_bytes: int = 512 * 1024 * 1024
    max_output_bytes: int = 64 * 1024
    max_pending_tool_calls: int = 16


class Agent(msgspec.Struct, frozen=True, eq=False):
    id: str
    model: str | None
    instructions: str | None
    thinking: Thinking | None
    fast_mode: FastMode
    max_turns: int
    policy: dict[str, Permission]
    allow_agents: list[str] | None
    swarm: SwarmLimits
    code: CodeLimits


class Roster:
    """The agents of one swarm."""

    def __init__(self, settings: Settings, grant: Grant) -> None:
        entries = _entries(settings)
        main = next((entry for entry in entries if entry.default), entries[0])
        self._agents = {
            entry.id.casefold(): _merge(entry, settings, grant, is_main=entry is main)
            for entry in entries
        }
        self.main = self._agents[main.id.casefold()]
        self.subagents = settings.agents.defaults.subagents

    def __getitem__(self, agent_id: str) -> Agent:
        if agent := self._agents.get(agent_id.casefold()):
            return agent
        known = [agent.id for agent in self._agents.values()]
        hint = nearest(agent_id, known) or f" The settings define: {', '.join(known)}."
        raise Refused(f'There is no agent "{agent_id}".{hint}')

    def __iter__(self) -> Iterator[Agent]:
        return iter(self._agents.values())


def _entries(settings: Settings) -> list[AgentEntry]:
    named = settings.agents.entries.items()
    entries = [*settings.agents.listed, *(replace(e, id=id) for id, e in named)]
    ids = Counter(entry.id.casefold() for entry in entries)
    if "" in ids:
        raise UsageError("Each entry of agents.list needs an id.")
    if twice := next((id for id in ids if ids[id] > 1), None):
        raise UsageError(f'The settings define the agent "{twice}" twice.')
    # A file that only adds a worker must not make that worker the operator's own agent.
    if "main" not in ids and not any(entry.default for entry in entries):
        entries.append(AgentEntry(id="main"))
    return sorted(entries, key=lambda entry: entry.id.casefold() != "main")


def _merge(entry: AgentEntry, settings: Settings, grant: Grant, *, is_main: bool) -> Agent:
    defaults, shared = settings.agents.defaults, settings.tools
    opted_in = grant.opted_in is not False
    flags = SwarmSettings(
        max_concurrent=grant.max_concurrent,
        max_total_per_group=grant.max_total,
        max_tokens=grant.max_tokens,
        max_cost_usd=grant.max_cost,
    )
    swarm = _stack(SwarmSettings, shared.swarm, entry.tools.swarm, flags)
    code = _stack(CodeModeSettings, shared.code_mode, entry.tools.code_mode)
    swarm_limits = _clamp(SwarmLimits(opted_in), swarm)
    if swarm.max_children_per_group is None:
        # An unset cap on live children must not hold back a higher maxConcurrent.
        live = max(swarm_limits.max_children_per_group, swarm_limits.max_concurrent)
        swarm_limits = replace(swarm_limits, max_children_per_group=live)
    own_model = None if is_main and grant.model else entry.model
    allow_agents = overlay(defaults.subagents, entry.subagents).allow_agents
    return Agent(
        id=entry.id,
        model=own_model or grant.model or defaults.model,
        instructions=entry.instructions or defaults.instructions,
        thinking=entry.thinking or defaults.thinking,
        fast_mode=(defaults.fast_mode if entry.fast_mode is None else entry.fast_mode) or False,
        max_turns=entry.max_turns or defaults.max_turns or 100,
        policy=shared.policy | entry.tools.policy,
        allow_agents=allow_agents,
        swarm=swarm_limits,
        code=_clamp(CodeLimits(opted_in), code),
    )


Feature = TypeVar("Feature", SwarmSettings, CodeModeSettings)
Limits = TypeVar("Limits", SwarmLimits, CodeLimits)


def _stack(kind: type[Feature], *layers: Feature | bool | None) -> Feature:
    merged = kind()
    for layer in layers:
        if layer is not None:
            merged = overlay(merged, kind(enabled=layer) if isinstance(layer, bool) else layer)
    return merged


def _clamp(defaults: Limits, chosen: SwarmSettings | CodeModeSettings) -> Limits:
    clamped = {
        name: min(value, _CEILINGS.get(name, value))
        for name, value in msgspec.structs.asdict(chosen).items()
        if value is not None
    }
    return replace(defaults, **clamped)
