"""Codex, over the JSON-RPC of `codex app-server`. Volery's tools are its dynamic tools."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import cached_property
from hashlib import sha256
from importlib.metadata import version

import msgspec

from volery.harnesses.clis.program import DEFAULT, Lines, Program, Report, Turn
from volery.models.families import family_of
from volery.models.faults import classify
from volery.models.prices import Tokens
from volery.models.protocol import ModelRequest
from volery.models.wires.base import Draft
from volery.models.wires.responses import Responses, ResponsesDraft
from volery.records.atomic import write_atomically
from volery.records.base import Json, to_json
from volery.records.capacity import Reading, Window
from volery.records.errors import Fault, ModelError
from volery.records.messages import ToolMessage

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
PLAIN_MODEL = {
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
INCOMPLETE = re.compile(r"Incomplete response returned, reason: (\w+)")
FAULTS = {
    "contextWindowExceeded": Fault.CONTEXT,
    "usageLimitExceeded": Fault.QUOTA,
    "rateLimitExceeded": Fault.THROTTLED,
    "serverOverloaded": Fault.THROTTLED,
    "modelNotFound": Fault.UNKNOWN_MODEL,
    "unauthorized": Fault.CREDENTIALS,
    "badRequest": Fault.REQUEST,
}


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
            turn = _Turn(lines, model_id, request, report)
            await turn.begin()
            turn.context_window = self._windows.get(turn.model_id)
            yield turn

    @cached_property
    def _first_start(self) -> asyncio.Lock:
        return asyncio.Lock()


def _flags(settings: dict[str, Json]) -> list[str]:
    return [f"--config={key}={to_json(value)}" for key, value in settings.items()]


class _Turn:
    context_window: int | None = None

    def __init__(self, lines: Lines, model_id: str, request: ModelRequest, report: Report) -> None:
        self.lines, self.model_id = lines, model_id
        self._request, self._report = request, report
        self._ids: dict[str, str] = {}
        self._calls: dict[str, Json] = {}
        self._results: dict[str, ToolMessage] = {}
        self._windows: tuple[Window, ...] = ()

    async def begin(self) -> None:
        request, model_id = self._request, self.model_id
        client = {"name": "volery", "version": version("volery")}
        await self._ask("initialize", clientInfo=client, capabilities={"experimentalApi": True})
        self.lines.send({"method": "initialized"})
        servers = (await self._ask("config/read"))["config"].get("mcp_servers") or {}
        started = await self._ask(
            "thread/start",
            model=None if model_id == DEFAULT else model_id,
            serviceTier="priority" if request.fast_mode else "default",
            baseInstructions=request.system,
            developerInstructions="",
            dynamicTools=[
                {"type": "function", "name": t.name, "description": t.description}
                | {"inputSchema": t.schema}
                for t in request.tools
            ],
            config={"mcp_servers": {name: {"enabled": False} for name in servers}},
            environments=[],  # no machine to work on, so no tool that needs one
            sandbox="read-only",
            approvalPolicy="never",
            ephemeral=True,
            experimentalRawEvents=True,
        )
        self.model_id, self._ids["threadId"] = started["model"], started["thread"]["id"]
        family = family_of(self.model_id)
        body = Responses(f"codex/{model_id}", model_id, family, None).body(request, fast=False)
        items = [_in_full(item) for item in body["input"] if item.get("role") != "system"]
        await self._ask("thread/inject_items", **self._ids, items=items)
        effort = family.effort(request.thinking)
        begun = await self._ask("turn/start", **self._ids, input=[], effort=effort)
        self._ids["turnId"] = begun["turn"]["id"]

    async def reply(self, on_text: Callable[[str], None]) -> Draft:
        output: list[dict[str, Json]] = []
        tokens = Tokens(fast=bool(self._request.fast_mode))
        while True:
            line = await self._next()
            match line.get("method"), line.get("params"):
                case "item/agentMessage/delta", {"delta": text}:
                    on_text(text)
                case "rawResponseItem/completed", {"item": item} if _is_the_models(item):
                    output.append(item)
                case "error", {"error": error} if reason := INCOMPLETE.search(to_json(error)):
                    return _draft(output, tokens, incomplete_details={"reason": reason[1]})
                case "error", {"willRetry": True}:
                    output.clear()
                case "rawResponse/completed", {"usage": usage}:
                    _count(tokens, usage or {})
                    if any(item["type"] == "function_call" for item in output):
                        return _draft(output, tokens)
                case "turn/completed", {"turn": {"error": dict(error)}}:
                    raise self._failure(error)
                case "turn/completed", _:
                    return _draft(output, tokens)

    async def answer(self, results: Sequence[ToolMessage]) -> None:
        self._results = {result.call_id: result for result in results}
        self._answer_calls()

    async def wind_up(self) -> None:
        """Codex tells a reply's quota reading only when its tool calls have ended."""
        self.lines.send({"id": 0, "method": "turn/interrupt", "params": self._ids})
        while (await self._next()).get("method") != "turn/completed":
            pass

    async def _ask(self, method: str, **params: Json) -> Json:
        self.lines.send({"id": method, "method": method, "params": params})
        while (line := await self._next()).get("id") != method:
            pass
        if error := line.get("error"):
            raise ModelError(f"{method} failed: {error['message']}", Fault.UNAVAILABLE)
        return line["result"]

    async def _next(self) -> dict[str, Json]:
        match line := await self.lines.receive():
            case {"method": "account/rateLimits/updated", "params": {"rateLimits": limits}}:
                if windows := _windows(limits):
                    self._windows = windows
                    self._report(Reading(windows))
            case {"method": "item/tool/call", "id": asked, "params": {"callId": call_id}}:
                self._calls[call_id] = asked
                self._answer_calls()
            case {"method": _, "id": asked}:
                self.lines.send({"id": asked, "error": {"code": -32601, "message": "Not allowed."}})
        return line

    def _answer_calls(self) -> None:
        for call_id in self._calls.keys() & self._results.keys():
            result = self._results.pop(call_id)
            content = [{"type": "inputText", "text": result.text}]
            answer = {"contentItems": content, "success": not result.is_error}
            self.lines.send({"id": self._calls.pop(call_id), "result": answer})

    def _failure(self, error: dict[str, Json]) -> ModelError:
        words, kind = error["message"], error.get("codexErrorInfo")
        status = re.search(r'"httpStatusCode":(\d+)', to_json(kind))
        fault = FAULTS.get(str(kind)) or classify(int(status[1]) if status else 200, words, {}, None)
        if fault is not Fault.QUOTA:
            return ModelError(words, fault)
        self._report(Reading(self._windows, refused=True))
        until = max((w.resets_at or 0 for w in self._windows if w.used_pct >= 100), default=0)
        return ModelError(words, fault, max(until - time.time(), 0) or None)


def _in_full(item: dict[str, Json]) -> dict[str, Json]:
    """Codex does not take the API's shorthand for a message of plain text."""
    if not isinstance(item.get("content"), str):
        return item
    kind = "input_text" if item["role"] == "user" else "output_text"
    return item | {"type": "message", "content": [{"type": kind, "text": item["content"]}]}


def _is_the_models(item: dict[str, Json]) -> bool:
    return item["type"] in ("reasoning", "function_call") or item.get("role") == "assistant"


def _count(tokens: Tokens, usage: dict[str, int]) -> None:
    tokens.input += usage.get("inputTokens", 0)
    tokens.output += usage.get("outputTokens", 0)
    tokens.cache_read += usage.get("cachedInputTokens", 0)
    tokens.cache_write += usage.get("cacheWriteInputTokens", 0)


def _draft(output: list[dict[str, Json]], tokens: Tokens, **fields: Json) -> Draft:
    draft, response = ResponsesDraft(lambda _: None), {"output": output, **fields}
    draft.feed(msgspec.json.encode({"type": "response.completed", "response": response}))
    draft.tokens = tokens
    return draft


def _windows(limits: dict[str, Json]) -> tuple[Window, ...]:
    return tuple(
        Window(name, window["usedPercent"], window.get("resetsAt"))
        for name in ("primary", "secondary")
        if (window := limits.get(name))
    )
