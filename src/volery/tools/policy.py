"""Who may call which tool: pure decisions over an agent's policy and the operator's grants."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from volery.config.schema import Permission
from volery.records.errors import UsageError
from volery.records.suggest import closest
from volery.records.swarms import PLAN_GRANTS
from volery.tools.protocol import Effect, Tool

GRANTABLE_EFFECTS = (Effect.WRITE, Effect.SHELL, Effect.NETWORK)
BUILTIN_NAMES = ("read", "glob", "grep", "write", "edit", "shell", "web_fetch")


def permission(tool: Tool, policy: Mapping[str, Permission], grants: frozenset[str]) -> Permission:
    """Any matching `deny` wins, then a grant, then the most specific key of the policy."""
    name = tool.spec.name.lower()
    matching = [key for key in policy if fnmatchcase(name, key.lower())]
    if any(policy[key] == "deny" for key in matching):
        return "deny"
    if tool.given or name in grants or grant_for(tool) in grants:
        return "allow"
    if matching:
        return policy[max(matching, key=lambda key: (key.lower() == name, len(key)))]
    return "allow" if tool.effect in (Effect.READ, Effect.ORCHESTRATE) else "ask"


def grant_for(tool: Tool) -> str:
    """The word for `--allow` that grants this tool."""
    if tool.effect in GRANTABLE_EFFECTS:
        return tool.effect.value
    server = (tool.server or "").lower()
    # Granting `shell` must not also grant a server that happens to be called so.
    taken = server in (*GRANTABLE_EFFECTS, *BUILTIN_NAMES, *PLAN_GRANTS)
    return server if server and not taken else tool.spec.name.lower()


def check_grants(words: Iterable[str], mcp_server_names: Iterable[str]) -> frozenset[str]:
    """The words of `--allow`, in lower case. Each may be a list with commas."""
    servers = list(mcp_server_names)
    known = sorted({*map(str, GRANTABLE_EFFECTS), *BUILTIN_NAMES, *map(str.lower, servers)})
    prefixes = tuple(mcp_prefix(server).lower() for server in servers)
    grants = frozenset(word.strip().lower() for word in ",".join(words).split(",")) - {""}
    for word in sorted(grants):
        if word not in (*known, *PLAN_GRANTS) and not word.startswith(prefixes):
            nearest = closest(word, known)
            hint = f"Did you mean '{nearest[0]}'?" if nearest else f"It takes {', '.join(known)}."
            raise UsageError(f"--allow does not know '{word}'. {hint}")
    return grants


def mcp_prefix(server: str) -> str:
    return f"mcp__{plain_name(server)}__"


def plain_name(name: str) -> str:
    """In the letters that every provider takes in a tool's name."""
    return "".join(c if c.isascii() and (c.isalnum() or c == "-") else "_" for c in name)
