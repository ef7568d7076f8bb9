"""The real Claude Code and Codex, logged in to a scripted model with a dummy subscription.

    home = log_in("claude", tmp_path / "cc", model)  # an account's `home`
    volery.env |= environment()                      # puts the CLIs on PATH, and keeps them quiet
    volery.env |= own_login("codex", tmp_path / "cx", model)  # both, as the user's own login

`respond` is written as for the native loop: tools have Volery's own names, and `structured(value)`
works. `login_of(request)` is the name of the home folder that a request came from.

    Say("hi", headers=quota("claude", used_pct=80))  # a reply with a quota reading
    usage_limit("codex", resets_at=time.time() + 60)  # a refusal, for a spent subscription

Codex tells the reading of a reply with tool calls only once they are answered.
"""

import json
import os
import time
from pathlib import Path

from tests.support.model_server import Fail, Raw
from tests.support.programs import INSTALLED_BY_SCRIPTS, require

CLIS = ("claude", "codex")
TOKEN = "dummy-token-of-"
CODEX_CONFIG = """\
model = "gpt-5.5"
model_provider = "lab"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"

[model_providers.lab]
name = "lab"
base_url = "{url}"
wire_api = "responses"
experimental_bearer_token = "{token}"
request_max_retries = 0
stream_max_retries = 0

[features]
plugins = false
remote_plugin = false
apps = false
daemon_auto_start = false
daemon_updates = false
api_key_model_discovery = false
"""


def environment():
    """Only the copies of scripts/install-clis are ever run."""
    for cli in CLIS:
        require(str(INSTALLED_BY_SCRIPTS / cli))
    return {
        "PATH": f"{INSTALLED_BY_SCRIPTS}{os.pathsep}{os.defpath}",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_TELEMETRY": "1",
        "DISABLE_AUTOUPDATER": "1",
    }


def log_in(cli, home: Path, server):
    """Makes `home` a config folder that points at `server`, and returns it."""
    home.mkdir(parents=True, exist_ok=True)
    token = TOKEN + home.name
    if cli == "claude":
        variables = {"ANTHROPIC_BASE_URL": server.origin, "CLAUDE_CODE_OAUTH_TOKEN": token}
        (home / "settings.json").write_text(json.dumps({"env": variables}))
    else:
        (home / "config.toml").write_text(CODEX_CONFIG.format(url=server.url, token=token))
    return home


def own_login(cli, home, server):
    variable = {"claude": "CLAUDE_CONFIG_DIR", "codex": "CODEX_HOME"}[cli]
    return environment() | {variable: str(log_in(cli, home, server))}


def login_of(request):
    return request.headers.get("Authorization", "").removeprefix(f"Bearer {TOKEN}")


def quota(cli, used_pct, resets_at=None, status="allowed"):
    """The headers of the five-hour window."""
    reset = str(int(resets_at or time.time() + 3600))
    if cli == "codex":
        window = {"used-percent": str(used_pct), "window-minutes": "300", "reset-at": reset}
        return {f"x-codex-primary-{name}": value for name, value in window.items()}
    unified = {
        "status": status,
        "reset": reset,
        "representative-claim": "five_hour",
        "5h-utilization": str(used_pct / 100),
        "5h-reset": reset,
    }
    return {f"anthropic-ratelimit-unified-{name}": value for name, value in unified.items()}


def usage_limit(cli, resets_at=None):
    resets_at = int(resets_at or time.time() + 3600)
    headers = quota(cli, 100, resets_at, "rejected")
    if cli == "claude":
        return Fail(429, "This request would exceed your account's rate limit.", headers)
    body = json.dumps({"error": {"type": "usage_limit_reached", "resets_at": resets_at}})
    return Raw([body.encode()], 429, headers | {"Content-Type": "application/json"})
