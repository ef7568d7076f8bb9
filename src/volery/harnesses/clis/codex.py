"""How Codex is started, with nothing of its own but the login."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property
from hashlib import sha256

import msgspec

from volery.harnesses.clis.codex_turn import CodexTurn
from volery.harnesses.clis.program import Program
from volery.harnesses.clis.turn import Report, Turn
from volery.models.protocol import ModelRequest
from volery.records.atomic import write_atomically
from volery.records.base import Json, to_json

FEATURES_OFF = (
    *("apps", "browser_use", "code_mode", "code_mode_only", "computer_use", "goals", "hooks"),
    *("image_generation", "memories", "multi_agent", "multi_agent_v2", "plugins", "shell_snapshot"),
    *("shell_tool", "sleep_tool", "tool_suggest", "unbounded_connection_retries", "view_image"),
)
SETTINGS = {
    **{f"features.{name}": False for name in FEATURES_OFF},
    "agents.enabled": False,
    "tools.experimental_request_user_input.enabled": False,
    "tools.update_plan.enabled": False,
    "web_search": "disabled",
    "notify": [],
    "project_root_markers": [],
    "project_doc_max_bytes": 0,
    "skills.include_instructions": False,
    "include_environment_context": False,
    "include_permissions_instructions": False,
    "tool_output_token_limit": 1_000_000,
}
PLAIN_MODEL: dict[str, Json] = {
    "tool_mode": "direct",
    "apply_patch_tool_type": None,
    "multi_agent_version": None,
    "experimental_supported_tools": [],
    "supports_search_tool": False,
    # With no known window it never compacts, which would be a request that Volery did not permit.
    "context_window": None,
    "max_context_window": None,
    "auto_compact_token_limit": None,
}
"""A model's entry in the catalog brings tools of its own, whatever the settings say."""


class Codex(Program):
    name = "codex"
    vendor = "openai"
    package = "@openai/codex"
    login_command = "codex login"
    home_variable = "CODEX_HOME"
    login_variables = ("CODEX_API_KEY", "CODEX_ACCESS_TOKEN")
    _windows: dict[str, int | None] | None = None

    @asynccontextmanager
    async def turn(
        self, model_id: str, request: ModelRequest, report: Report
    ) -> AsyncIterator[Turn]:
        home = self._environ.get(self.home_variable, "")
        catalog = self._folder / f"models-{sha256(home.encode()).hexdigest()[:16]}.json"
        async with self._first_start:
            if self._windows is None:
                async with self._start(*_flags(SETTINGS), "debug", "models") as lines:
                    models = (await lines.receive())["models"]
                plain = {"models": [model | PLAIN_MODEL for model in models]}
                write_atomically(catalog, msgspec.json.encode(plain))
                self._windows = {model["slug"]: model.get("context_window") for model in models}
        flags = _flags(SETTINGS | {"model_catalog_json": str(catalog)})
        async with self._start(*flags, "app-server") as lines:
            turn = CodexTurn(lines, model_id, request, report)
            await turn.begin()
            turn.context_window = self._windows.get(turn.model_id)
            yield turn

    @cached_property
    def _first_start(self) -> asyncio.Lock:
        return asyncio.Lock()


def _flags(settings: dict[str, Json]) -> list[str]:
    return [f"--config={key}={to_json(value)}" for key, value in settings.items()]
