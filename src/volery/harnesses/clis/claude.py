"""How Claude Code is started, with nothing of its own but the login."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from volery.harnesses.clis.claude_turn import SERVER, ClaudeTurn
from volery.harnesses.clis.program import Program
from volery.harnesses.clis.turn import DEFAULT, Report, Turn
from volery.models.protocol import ModelRequest
from volery.records.base import to_json

FLAGS = (
    *("--print", "--input-format=stream-json", "--output-format=stream-json", "--verbose"),
    *("--include-partial-messages", "--no-session-persistence", "--max-turns=1"),
    # The user's settings may say how to log in. Safe mode drops their hooks, plugins and the like.
    *("--setting-sources=user", "--safe-mode", "--disable-slash-commands", "--strict-mcp-config"),
    *("--tools=", "--permission-mode=dontAsk", f"--allowedTools=mcp__{SERVER}"),
    f"--mcp-config={to_json({'mcpServers': {SERVER: {'type': 'sdk', 'name': SERVER}}})}",
)
VARIABLES = {
    # The model sees Volery's tools and their results as they are.
    "CLAUDE_AGENT_SDK_MCP_NO_PREFIX": "1",
    "ENABLE_TOOL_SEARCH": "false",
    "CLAUDE_CODE_MAX_MCP_DESCRIPTION_LENGTH": "1000000",
    "MAX_MCP_OUTPUT_TOKENS": "1000000",
    "CLAUDE_CODE_DISABLE_ENVIRONMENT_INFO": "1",
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
    "CLAUDE_CODE_DISABLE_CURRENT_DATE": "1",
    # No request but those that Volery permits. The one retry is for renewing a login.
    "CLAUDE_CODE_MAX_RETRIES": "1",
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
    "CLAUDE_CODE_DISABLE_REFUSAL_RETRY": "1",
    "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
    "CLAUDE_CODE_DISABLE_TERMINAL_TITLE": "1",
    "DISABLE_AUTO_COMPACT": "1",
    "DISABLE_AUTOUPDATER": "1",
}
THINKING = {"off": ["--thinking=disabled", "--effort=low"], "minimal": ["--effort=low"]}


class ClaudeCode(Program):
    name = "claude"
    vendor = "anthropic"
    package = "@anthropic-ai/claude-code"
    login_command = "claude auth login"
    home_variable = "CLAUDE_CONFIG_DIR"
    login_variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")

    @asynccontextmanager
    async def turn(
        self, model_id: str, request: ModelRequest, report: Report
    ) -> AsyncIterator[Turn]:
        settings = {"disableAllHooks": True, "fastMode": bool(request.fast_mode)}
        flags = [*FLAGS, f"--settings={to_json(settings)}"]
        if model_id != DEFAULT:
            flags.append(f"--model={model_id}")
        if request.thinking:
            flags += THINKING.get(request.thinking, [f"--effort={request.thinking}"])
        async with self._start(*flags, **VARIABLES) as lines:
            turn = ClaudeTurn(lines, model_id, request, report)
            await turn.begin()
            yield turn
