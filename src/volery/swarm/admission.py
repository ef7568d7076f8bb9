"""Whether a child may be spawned, and as what. These decisions touch no state."""

import hashlib
from collections.abc import Collection

import msgspec
from msgspec.structs import replace

from volery.config.agents import Agent, Roster
from volery.harnesses.structured import shape_of
from volery.records.base import Json
from volery.records.children import MAX_PROMPT_CHARACTERS, Session, Task
from volery.records.errors import Refused
from volery.records.suggest import nearest
from volery.swarm.groups import Group


class Order(msgspec.Struct, frozen=True):
    """A request for a child that has passed every rule but the caps."""

    task: Task
    model: str
    fingerprint: str
    requester: Session
    session: Session | None
    """The session that it is a turn of, unless it gets a new one."""


def inherit(asked: Task, requester: Session, roster: Roster, *, by_operator: bool) -> Task:
    """Choose the agent, and fill in what a child takes over from its requester."""
    depth = roster.subagents.max_spawn_depth
    if requester.depth >= depth:
        raise Refused(
            f"This session is a leaf: agents.defaults.subagents.maxSpawnDepth is {depth}.",
            forbidden=True,
        )
    traits = requester.traits
    own = roster[traits.agent_id or roster.main.id]
    agent = roster[asked.agent_id or own.swarm.default_agent_id or own.id]
    if not _may_spawn(own, agent, by_operator):
        raise Refused(
            f'The agent "{own.id}" may not spawn "{agent.id}": see its subagents.allowAgents.',
            forbidden=True,
        )
    alike = traits if agent is own else Task()
    return replace(
        asked,
        agent_id=agent.id,
        model=asked.model or alike.model,
        thinking=asked.thinking or alike.thinking,
        fast_mode=traits.fast_mode if asked.fast_mode is None else asked.fast_mode,
        tools=narrow(traits.tools, asked.tools),
        workspace=asked.workspace or traits.workspace,
    )


def narrow(held: tuple[str, ...] | None, asked: tuple[str, ...] | None) -> tuple[str, ...] | None:
    """None stands for every tool."""
    if held is None or asked is None:
        return asked if held is None else held
    return tuple(name for name in asked if name in held)


def check_task(task: Task, tool_names: Collection[str]) -> None:
    if not task.prompt.strip():
        raise Refused("The prompt is empty.")
    if len(task.prompt) > MAX_PROMPT_CHARACTERS:
        raise Refused(f"The prompt is over the limit of {MAX_PROMPT_CHARACTERS:,} characters.")
    if (task.branch or task.base) and not task.isolation:
        raise Refused('The options branch and base need isolation: "worktree".')
    for name in task.tools or ():
        if name not in tool_names:
            raise Refused(f'There is no tool "{name}".{nearest(name, tool_names)}')
    if task.schema is not None:
        shape_of(task.schema)


def check_caps(group: Group) -> None:
    limits = group.limits
    if group.total >= limits.max_total_per_group:
        raise Refused(
            f"The group has spawned {group.total:,} children, "
            "which is all that tools.swarm.maxTotalPerGroup allows.",
            forbidden=True,
        )
    if group.live >= limits.max_children_per_group:
        raise Refused(
            f"The group has {group.live:,} live children, which is all that "
            "tools.swarm.maxChildrenPerGroup allows. Wait for one to end.",
            forbidden=True,
        )


def fingerprint(task: Task, agent: Agent, history: Json) -> str:
    """Equal for two calls that, on one model, ask the same."""
    asked = replace(task, phase=None, timeout_seconds=None, fast_mode=None, placement=None)
    return digest(asked, agent.instructions, agent.thinking, history)


def digest(*parts: Json) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="deterministic")).hexdigest()[:32]


def _may_spawn(own: Agent, agent: Agent, by_operator: bool) -> bool:
    if agent is own:
        return True
    if own.allow_agents is None:
        return by_operator or agent.id.casefold() == own.swarm.default_agent_id.casefold()
    return any(name.casefold() in ("*", agent.id.casefold()) for name in own.allow_agents)
