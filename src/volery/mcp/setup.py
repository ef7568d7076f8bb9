"""What to tell a coding CLI, so that it starts `volery mcp` and lets its waits run out."""

import json
import shlex
from collections.abc import Mapping, Sequence

from volery.config.agents import Roster
from volery.config.schema import Settings
from volery.host.network import CA_VARIABLES
from volery.models.providers import PRESETS
from volery.records.swarms import Grant
from volery.records.tilde import expanded

_SLACK_SECONDS = 60
_PINNED_VARIABLES = ("VOLERY_HOME", "VOLERY_CONFIG")
_PASSED_VARIABLES = (
    *("XDG_CONFIG_HOME", "XDG_STATE_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME"),
    *("SSL_CERT_DIR", *CA_VARIABLES),
    *("HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "https_proxy", "http_proxy", "no_proxy"),
)


def setup_for(
    client: str, command: Sequence[str], settings: Settings, environ: Mapping[str, str]
) -> str:
    """It names the variables that hold keys, and never their values."""
    seconds = Roster(settings, Grant()).main.swarm.wait_timeout_seconds_max + _SLACK_SECONDS
    pinned = {n: str(expanded(environ[n]).absolute()) for n in _PINNED_VARIABLES if environ.get(n)}
    program = {"command": command[0], "args": command[1:]}
    if client == "claude":
        entry = program | {"env": pinned, "alwaysLoad": True, "timeout": 1000 * seconds}
        return shlex.join(["claude", "mcp", "add-json", "--scope", "user", "volery", _json(entry)])
    table = program | {
        "required": True,
        "omit_tools_from": ["deferred"],  # or the model must search for them first
        "default_tools_approval_mode": "approve",
        "tool_timeout_sec": seconds,
        "env_vars": _variables(settings),
        **{f"env.{name}": value for name, value in pinned.items()},
    }
    lines = [f"{key} = {_json(value)}" for key, value in table.items()]
    return "\n".join(["", "[mcp_servers.volery]", *lines])


def _variables(settings: Settings) -> list[str]:
    """Codex passes on to a server only those that are listed."""
    built_in = [n for p in PRESETS.values() for n in (*p.key_variables, p.url_variable)]
    keyed = (settings.models.providers, settings.accounts, settings.placement.profiles)
    configured = [entry.api_key_env for entries in keyed for entry in entries.values()]
    tokens = [c.token_variable(name) for name, c in settings.channels.configured.items()]
    return [*dict.fromkeys(filter(None, (*built_in, *configured, *tokens, *_PASSED_VARIABLES)))]


def _json(value: object) -> str:
    """Also TOML, for all but an object."""
    return json.dumps(value, ensure_ascii=False)
