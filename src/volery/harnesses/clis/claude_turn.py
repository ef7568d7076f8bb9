"""Claude Code's JSON streams, as its Agent SDK uses them. Volery is an MCP server on them."""

import time
from collections.abc import Callable, Sequence
from importlib.metadata import version
from uuid import uuid4

import msgspec

from volery.harnesses.clis.turn import Turn
from volery.models.families import family_of
from volery.models.faults import classify
from volery.models.wires.base import Draft
from volery.models.wires.messages import Messages, MessagesDraft
from volery.records.base import Json
from volery.records.capacity import Reading, Window
from volery.records.errors import Fault, ModelError
from volery.records.messages import Stop, ToolMessage

SERVER = "volery"
LONGEST_RESULT = {"anthropic/maxResultSizeChars": 500_000}
FAULTS = {
    "authentication_failed": Fault.CREDENTIALS,
    "billing_error": Fault.QUOTA,
    "model_not_found": Fault.UNKNOWN_MODEL,
}


class ClaudeTurn(Turn):
    _refused_until: float | None = None

    async def begin(self) -> None:
        await self._ask("initialize", systemPrompt=[self._request.system], sdkMcpServers=[SERVER])
        wire = Messages(f"claude/{self.model_id}", self.model_id, family_of(self.model_id), None)
        messages = wire.body(self._request, fast=False)["messages"]
        if len(messages) > 1:
            del messages[-1]["content"][-1]["cache_control"]  # the CLI sets its own marks
        # The wire leaves out a prompt that is blank.
        news = messages.pop()["content"] if messages and messages[-1]["role"] == "user" else ""
        for message in messages:
            if message["role"] == "assistant":
                # Without its model's name, a reply would lose its thinking blocks.
                reply = message | {"id": uuid4().hex, "model": self.model_id}
                self.lines.send({"type": "assistant", "message": reply})
            else:
                self._say(message["content"], goes_on=False)
                await self._until("result")
        self._say(news)

    async def reply(self, on_text: Callable[[str], None]) -> Draft:
        draft = MessagesDraft(on_text)
        kind = ""
        while True:
            match await self._next():
                case {"type": "stream_event", "event": {"type": "message_stop"}}:
                    if not draft.finished:
                        raise ModelError("the stream ended before the reply did", Fault.TRANSIENT)
                    if draft.stop is Stop.COMPLETE:  # else the CLI is about to ask for more
                        await self._ask("mcp_status")  # the reply's quota reading comes first
                    return draft
                case {"type": "stream_event", "event": event}:
                    if event["type"] == "message_start":
                        draft = MessagesDraft(on_text)
                    draft.feed(msgspec.json.encode(event))
                case {"subtype": "api_retry", "error_status": 429 | 529 as status} as retry:
                    wait = retry["retry_delay_ms"] / 1000
                    raise ModelError(f"HTTP {status}: {retry['error']}", Fault.THROTTLED, wait)
                case {"type": "assistant", "error": str(kind)}:
                    pass
                case {"type": "result"} as result:
                    raise self._failure(kind, result)

    async def answer(self, results: Sequence[ToolMessage]) -> None:
        await super().answer(results)
        await self._until("result")  # it stops at --max-turns, so it cannot run ahead of Volery
        if self._results:  # a new process is told the true results
            raise ModelError("it answered a tool call by itself", Fault.TRANSIENT)
        self._say([])

    async def wind_up(self) -> None:
        """It holds nothing back."""

    async def _ask(self, subtype: str, **fields: Json) -> None:
        request = {"subtype": subtype, **fields}
        self.lines.send({"type": "control_request", "request_id": uuid4().hex, "request": request})
        if error := (await self._until("control_response"))["response"].get("error"):
            raise ModelError(f"{subtype} failed: {error}", Fault.UNAVAILABLE)

    def _say(self, content: Json, goes_on: bool = True) -> None:
        # `client_composed` keeps it text: the CLI would run a /command and attach an @file.
        said = {"message": {"role": "user", "content": content}, "client_composed": True}
        self.lines.send({"type": "user", "shouldQuery": goes_on, **said})

    async def _until(self, kind: str) -> dict[str, Json]:
        while (line := await self._next()).get("type") != kind:
            pass
        return line

    async def _next(self) -> dict[str, Json]:
        match line := await self.lines.receive():
            case {"type": "system", "subtype": "init", "model": str(model)}:
                self.model_id = model.removesuffix("[1m]")
            case {"type": "rate_limit_event", "rate_limit_info": info}:
                reading = _reading(info)
                self._refused_until = info.get("resetsAt", 0) if reading.refused else None
                self._report(reading)
            case {"type": "control_request", "request": {"subtype": "mcp_message"}}:
                self._serve(line)
            case {"type": "control_request", "request_id": asked}:
                response = {"subtype": "error", "request_id": asked, "error": "Not allowed."}
                self.lines.send({"type": "control_response", "response": response})
        return line

    def _serve(self, line: dict[str, Json]) -> None:
        match line["request"]["message"]:
            case {"method": "initialize", "params": {"protocolVersion": protocol}}:
                about = {"name": SERVER, "version": version("volery")}
                offer = {"capabilities": {"tools": {}}, "serverInfo": about}
                self._respond(line, offer | {"protocolVersion": protocol})
            case {"method": "tools/list"}:
                tools = [
                    {"name": t.name, "description": t.description, "inputSchema": t.schema}
                    | {"_meta": LONGEST_RESULT}
                    for t in self._request.tools
                ]
                self._respond(line, {"tools": tools})
            case {"method": "tools/call", "params": {"_meta": {"claudecode/toolUseId": call_id}}}:
                self._hear_call(call_id, line)
            case _:
                self._respond(line, {})

    def _send_result(self, call: dict[str, Json], result: ToolMessage) -> None:
        content = [{"type": "text", "text": result.text}]
        self._respond(call, {"content": content, "isError": result.is_error})

    def _respond(self, line: dict[str, Json], result: dict[str, Json]) -> None:
        message = {
            "jsonrpc": "2.0",
            "id": line["request"]["message"].get("id", 0),
            "result": result,
        }
        response = {"request_id": line["request_id"], "response": {"mcp_response": message}}
        self.lines.send({"type": "control_response", "response": response | {"subtype": "success"}})

    def _failure(self, kind: str, result: dict[str, Json]) -> ModelError:
        words = result.get("result") or "; ".join(result.get("errors", ())) or "no reply came"
        if (until := self._refused_until) is not None:
            return ModelError(words, Fault.QUOTA, max(until - time.time(), 0) or None)
        status = result.get("api_error_status") or 200
        return ModelError(words, FAULTS.get(kind) or classify(status, f"{kind} {words}", {}, None))


def _reading(info: dict[str, Json]) -> Reading:
    windows = tuple(
        Window(name, 100 * window["utilization"], window.get("resetsAt"))
        for name, window in info.get("unifiedWindows", {}).items()
    )
    refused = info["status"] == "rejected" and not info.get("isUsingOverage")
    return Reading(windows, refused, warning=info["status"] == "allowed_warning")
