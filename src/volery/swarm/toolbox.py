"""The tools that one session is offered, and which of them it may run."""

import copy
from collections.abc import Mapping
from typing import Self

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
        self._hold(
            {name: tools[name] for name, rule in permissions.items() if rule != "deny"},
            frozenset(name for name, rule in permissions.items() if rule == "allow"),
        )

    def plus(self, tool: Tool) -> Self:
        box, name = copy.copy(self), tool.spec.name
        box._hold(self.tools | {name: tool}, self.allowed | {name})
        return box

    def _hold(self, tools: dict[str, Tool], allowed: frozenset[str]) -> None:
        self.tools, self.allowed = tools, allowed
        self.specs = tuple(tool.spec for tool in tools.values())
        self.effects = {name: tool.effect for name, tool in tools.items()}
        self.writes = any(tools[name].effect in (Effect.WRITE, Effect.SHELL) for name in allowed)


def _is_switched_on(tool: Tool, agent: Agent, is_leaf: bool) -> bool:
    if tool.effect is not Effect.ORCHESTRATE or tool.for_leaves:
        return True
    code = agent.code.enabled
    gates = {"agents_wait": agent.swarm.enabled, "exec": code, "wait": code}
    return not is_leaf and gates.get(tool.spec.name, True)
