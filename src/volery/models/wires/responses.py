"""OpenAI's Responses API, with nothing kept on the server."""

from collections.abc import Callable

import msgspec

from volery.models.prices import Tokens
from volery.models.protocol import ModelRequest
from volery.models.wires.base import Draft, ErrorEvent, Wire, echo_arguments
from volery.records.base import Json
from volery.records.messages import AssistantMessage, Message, Stop, ToolCall, ToolMessage, ToolSpec


class _Part(msgspec.Struct):
    text: str | None = None
    refusal: str | None = None


class _Item(msgspec.Struct):
    type: str = ""
    call_id: str | None = None
    name: str | None = None
    arguments: str | None = None
    content: list[_Part] | None = None
    encrypted_content: str | None = None
    phase: str | None = None


class _InputDetails(msgspec.Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(msgspec.Struct):
    input_tokens: int = 0
    output_tokens: int = 0
    input_tokens_details: _InputDetails | None = None


class _Response(msgspec.Struct):
    output: list[dict[str, Json]] | None = None
    usage: _Usage | None = None
    incomplete_details: dict[str, Json] | None = None
    service_tier: str | None = None


class _Event(msgspec.Struct):
    type: str = ""
    delta: Json = None
    item: dict[str, Json] | None = None
    response: _Response | None = None
    error: Json = None


_decode = msgspec.json.Decoder(_Event).decode


class ResponsesDraft(Draft):
    def __init__(self, on_text: Callable[[str], None]) -> None:
        super().__init__(on_text)
        self._output: list[dict[str, Json]] = []
        self._items: list[_Item] = []

    def feed(self, event: bytes) -> None:
        if event == b"[DONE]":
            return
        match _decode(event):
            case _Event(type="response.output_text.delta", delta=str(text)):
                self.say(text)
            case _Event(type="response.output_item.done", item=dict(item)):
                self._output.append(item)
            case _Event(type="response.completed" | "response.incomplete", response=response):
                self._finish(response or _Response())
            case other if other.error or other.type in ("error", "response.failed"):
                raise ErrorEvent(event)

    def _finish(self, response: _Response) -> None:
        # Some servers give the items only as they finish, and some only here.
        self._output = response.output or self._output
        self._items = msgspec.convert(self._output, list[_Item])
        messages = [item for item in self._items if item.type == "message"]
        parts = [part for message in messages for part in message.content or ()]
        if not self._text:
            self.say("".join(part.text or part.refusal or "" for part in parts))
        reason = (response.incomplete_details or {}).get("reason")
        if reason == "content_filter" or any(part.refusal for part in parts):
            self.stop = Stop.FILTERED
        elif reason:
            self.stop = Stop.CUT_OFF
        usage = response.usage or _Usage()
        details = usage.input_tokens_details or _InputDetails()
        self.tokens = Tokens(
            usage.input_tokens,
            usage.output_tokens,
            details.cached_tokens or 0,
            details.cache_write_tokens or 0,
            fast=response.service_tier in ("priority", "fast"),
        )
        self.finished = True

    def calls(self) -> list[ToolCall]:
        return [
            ToolCall(item.call_id or "", item.name or "", item.arguments or "")
            for item in self._items
            if item.type == "function_call"
        ]

    def opaque(self) -> Json:
        """The whole output, since a reasoning item is valid only before the item it led to."""
        wanted = any(item.encrypted_content or item.phase for item in self._items)
        return self._output if wanted and self._items[-1].type != "reasoning" else None


class Responses(Wire):
    draft = ResponsesDraft

    def url(self, base: str) -> str:
        return f"{base}/responses"

    @staticmethod
    def tool(spec: ToolSpec) -> dict[str, Json]:
        function = {"name": spec.name, "description": spec.description, "parameters": spec.schema}
        # Strict is the default here, and it would make every optional argument required.
        return {"type": "function", **function, "strict": False}

    def body(self, request: ModelRequest, fast: bool) -> dict[str, Json]:
        body: dict[str, Json] = {"model": self.model_id, "stream": True, "store": False}
        if request.tools:
            body["tools"] = self.tools(request.tools)
        if self.family.levels:
            body["include"] = ["reasoning.encrypted_content"]
        if effort := self.family.effort(request.thinking):
            body["reasoning"] = {"effort": effort}
        if self.max_tokens:
            body["max_output_tokens"] = self.max_tokens
        if fast:
            body["service_tier"] = "priority"
        if request.response_schema is not None:
            schema = {"name": "result", "schema": request.response_schema, "strict": False}
            body["text"] = {"format": {"type": "json_schema", **schema}}
        items = [item for message in request.messages for item in self._items(message)]
        body["input"] = [self._system(request.system), *items] if request.system else items
        return body

    def _system(self, text: str) -> dict[str, Json]:
        """Not `instructions`, which some models place after the input, outside the cache."""
        part: dict[str, Json] = {"type": "input_text", "text": text}
        if self.family.cache_breakpoints:
            part["prompt_cache_breakpoint"] = {"mode": "explicit"}
        return {"role": "system", "content": [part]}

    def _items(self, message: Message) -> list[dict[str, Json]]:
        if isinstance(message, ToolMessage):
            result = {"call_id": message.call_id, "output": message.text}
            return [{"type": "function_call_output", **result}]
        if not isinstance(message, AssistantMessage):
            return [{"role": "user", "content": message.text}]
        if output := self.opaque(message):
            return list(output)
        said = {"type": "message", "role": "assistant", "content": message.text}
        return ([said] if message.text else []) + [
            {
                "type": "function_call",
                "call_id": call.id,
                "name": call.name,
                "arguments": echo_arguments(call),
            }
            for call in message.calls
        ]
