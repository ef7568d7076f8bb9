"""The JSON-RPC of `codex app-server`. Volery's tools are the thread's dynamic tools."""

import re
import time
from collections.abc import Callable
from importlib.metadata import version

import msgspec

from volery.harnesses.clis.turn import DEFAULT, Turn
from volery.harnesses.structured import TOOL_NAME
from volery.models.families import family_of
from volery.models.faults import classify
from volery.models.prices import Tokens
from volery.models.wires.base import Draft
from volery.models.wires.responses import Responses, ResponsesDraft
from volery.records.base import Json, to_json
from volery.records.capacity import Reading, Window
from volery.records.errors import Fault, ModelError
from volery.records.messages import ToolMessage, ToolSpec

RESERVED, STAND_IN = "mcp__", "mcp--"
"""Codex keeps names with the first prefix for the tools of its own MCP servers."""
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


class CodexTurn(Turn):
    _ids: dict[str, str]
    _windows: tuple[Window, ...] = ()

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
            dynamicTools=[_renamed(_offer(tool), RESERVED, STAND_IN) for tool in request.tools],
            config={"mcp_servers": {name: {"enabled": False} for name in servers}},
            environments=[],  # no machine to work on, so no tool that needs one
            sandbox="read-only",
            approvalPolicy="never",
            ephemeral=True,
            experimentalRawEvents=True,
        )
        self.model_id, self._ids = started["model"], {"threadId": started["thread"]["id"]}
        family = family_of(self.model_id)
        body = Responses(f"codex/{model_id}", model_id, family, None).body(request, fast=False)
        said = (item for item in body["input"] if item.get("role") != "system")
        items = [_renamed(_in_full(item), RESERVED, STAND_IN) for item in said]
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
                case "rawResponseItem/completed", {"item": {"type": "custom_tool_call"} as item}:
                    # No such tool was offered. Codex would answer it, and go on without a permit.
                    call = {"name": item["name"], "arguments": item["input"]}
                    output.append({"type": "function_call", "call_id": item["call_id"], **call})
                case "rawResponseItem/completed", {"item": item} if _is_the_models(item):
                    output.append(_renamed(item, STAND_IN, RESERVED))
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
            case {"method": "item/tool/call", "id": _, "params": {"callId": call_id}}:
                self._hear_call(call_id, line)
            case {"method": _, "id": asked}:
                self.lines.send({"id": asked, "error": {"code": -32601, "message": "Not allowed."}})
        return line

    def _send_result(self, call: dict[str, Json], result: ToolMessage) -> None:
        content = [{"type": "inputText", "text": result.text}]
        answer = {"contentItems": content, "success": not result.is_error}
        self.lines.send({"id": call["id"], "result": answer})

    def _failure(self, error: dict[str, Json]) -> ModelError:
        words, kind = error["message"], error.get("codexErrorInfo")
        status = re.search(r'"httpStatusCode":(\d+)', to_json(kind))
        fault = FAULTS.get(str(kind)) or classify(
            int(status[1]) if status else 200, words, {}, None
        )
        if fault is not Fault.QUOTA:
            return ModelError(words, fault)
        self._report(Reading(self._windows, refused=True))
        until = max((w.resets_at or 0 for w in self._windows if w.used_pct >= 100), default=0)
        return ModelError(words, fault, max(until - time.time(), 0) or None)


def _offer(tool: ToolSpec) -> dict[str, Json]:
    # Codex strips a schema of bounds and patterns, which a result must keep to all the same.
    in_full = f"\n{to_json(tool.schema)}" if tool.name == TOOL_NAME else ""
    described = {"name": tool.name, "description": tool.description + in_full}
    return {"type": "function", **described, "inputSchema": tool.schema}


def _renamed(item: dict[str, Json], old: str, new: str) -> dict[str, Json]:
    name = item.get("name", "")
    return item | {"name": new + name.removeprefix(old)} if name.startswith(old) else item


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
    if limits.get("limitId") not in (None, "codex"):  # a side allowance, for some other model
        return ()
    return tuple(
        Window(name, window["usedPercent"], window.get("resetsAt"))
        for name in ("primary", "secondary")
        if (window := limits.get(name))
    )
