"""The tools that one session is offered, and which of them it may run."""

from collections.abc import Mapping

from volery.config.agents import Agent
from volery.tools.policy import permission
from volery.tools.protocol import Effect, Tool


class Toolbox:
    def __init__(
        self,
        tools: Mapping[str, Tool],
        grants: frozenset[str],
        agent: Agent,
        narrowed: tuple[str, ...] | None,
        is_leaf: bool,
    ) -> None:
        permissions = {
            name: permission(tool, agent.policy, grants)
            for name, tool in tools.items()
            if (not tool.given if narrowed is None else name in narrowed)
            and _is_switched_on(tool, agent, is_leaf)
        }
        self.tools = {name: tools[name] for name, rule in permissions.items() if rule != "deny"}
        self.allowed = frozenset(name for name, rule in permissions.items() if rule == "allow")
        self.specs = tuple(tool.spec for tool in self.tools.values())


def _is_switched_on(tool: Tool, agent: Agent, is_leaf: bool) -> bool:
    if tool.effect is not Effect.ORCHESTRATE or tool.for_leaves:
        return True
    code = agent.code.enabled
    gates = {"agents_wait": agent.swarm.enabled, "exec": code, "wait": code}
    return not is_leaf and gates.get(tool.spec.name, True)
