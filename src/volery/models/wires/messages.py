"""Anthropic's Messages API."""

from collections.abc import Callable

import msgspec

from volery.models.protocol import ModelRequest
from volery.models.wires.base import Draft, ErrorEvent, Wire, parse_arguments
from volery.records.base import Json, to_json
from volery.records.messages import (
    AssistantMessage,
    Message,
    Stop,
    Thinking,
    ToolCall,
    ToolMessage,
    ToolSpec,
)

STOPS = {
    "max_tokens": Stop.CUT_OFF,
    "model_context_window_exceeded": Stop.CUT_OFF,
    "refusal": Stop.FILTERED,
}
THINKING_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16384}
CACHE_MARK = {"cache_control": {"type": "ephemeral"}}


class _Usage(msgspec.Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    speed: str | None = None


class _Start(msgspec.Struct):
    usage: _Usage | None = None


class _Delta(msgspec.Struct):
    text: str = ""
    thinking: str = ""
    partial_json: str = ""
    signature: str = ""
    stop_reason: str | None = None


class _Block(msgspec.Struct):
    type: str
    id: str = ""
    name: str = ""
    input: Json = None
    text: str = ""
    thinking: str = ""
    signature: str = ""
    data: str = ""


class _Event(msgspec.Struct):
    type: str = ""
    index: int = 0
    message: _Start | None = None
    content_block: _Block | None = None
    delta: _Delta | None = None
    usage: _Usage | None = None
    error: Json = None


_decode = msgspec.json.Decoder(_Event).decode


class MessagesDraft(Draft):
    def __init__(self, on_text: Callable[[str], None]) -> None:
        super().__init__(on_text)
        self._blocks: dict[int, tuple[_Block, list[str]]] = {}

    def feed(self, event: bytes) -> None:
        if event == b"[DONE]":
            return
        parsed = _decode(event)
        delta = parsed.delta
        if parsed.error or parsed.type == "error":
            raise ErrorEvent(event)
        if block := parsed.content_block:
            self._blocks[parsed.index] = block, [block.text or block.thinking]
            self.say(block.text)
        elif delta and parsed.type == "content_block_delta":
            block, pieces = self._blocks.setdefault(parsed.index, (_Block("text"), []))
            pieces.append(delta.text or delta.thinking or delta.partial_json)
            block.signature += delta.signature
            self.say(delta.text)
        elif delta and delta.stop_reason:
            self.stop = STOPS.get(delta.stop_reason, Stop.COMPLETE)
            self.finished = True
        elif parsed.type == "message_stop":
            self.finished = True
        if usage := parsed.message.usage if parsed.message else parsed.usage:
            self._count(usage)

    def _count(self, usage: _Usage) -> None:
        """Counts are running totals, and an event may leave any of them out."""
        tokens = self.tokens
        uncached = usage.input_tokens or tokens.uncached
        tokens.cache_read = usage.cache_read_input_tokens or tokens.cache_read
        tokens.cache_write = usage.cache_creation_input_tokens or tokens.cache_write
        tokens.input = uncached + tokens.cache_read + tokens.cache_write
        tokens.output = usage.output_tokens or tokens.output
        tokens.fast = tokens.fast or usage.speed == "fast"

    def calls(self) -> list[ToolCall]:
        blocks = self._blocks.values()
        return [_call(block, pieces) for block, pieces in blocks if block.type == "tool_use"]

    def opaque(self) -> Json:
        """All the content, since thinking blocks must come back unchanged and in their places."""
        if not any(block.type.endswith("thinking") for block, _ in self._blocks.values()):
            return None
        content: list[dict[str, Json]] = []
        for block, pieces in self._blocks.values():
            text = "".join(pieces)
            if block.type == "thinking":
                content.append({"type": "thinking", "thinking": text, "signature": block.signature})
            elif block.type == "redacted_thinking":
                content.append({"type": "redacted_thinking", "data": block.data})
            elif block.type == "tool_use":
                content.append(_tool_use(_call(block, pieces)))
            elif text.strip():
                content.append({"type": "text", "text": text})
        return None if content[-1]["type"].endswith("thinking") else content


def _call(block: _Block, pieces: list[str]) -> ToolCall:
    return ToolCall(block.id, block.name, "".join(pieces) or to_json(block.input or {}))


def _tool_use(call: ToolCall) -> dict[str, Json]:
    arguments = parse_arguments(call.arguments) or {}
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}


class Messages(Wire):
    draft = MessagesDraft

    def url(self, base: str) -> str:
        return f"{base.removesuffix('/v1')}/v1/messages"

    def headers(self, key: str | None, fast: bool) -> dict[str, str]:
        headers = {"anthropic-version": "2023-06-01"}
        if key:
            headers["x-api-key"] = key
        if fast:
            headers["anthropic-beta"] = "fast-mode-2026-02-01"
        return headers

    @staticmethod
    def tool(spec: ToolSpec) -> dict[str, Json]:
        return {"name": spec.name, "description": spec.description, "input_schema": spec.schema}

    def body(self, request: ModelRequest, fast: bool) -> dict[str, Json]:
        limit = self.max_tokens or (32_000 if self.family.maker == "anthropic" else 8192)
        body: dict[str, Json] = {"model": self.model_id, "stream": True, "max_tokens": limit}
        if request.tools:
            body["tools"] = self.tools(request.tools)
        if request.system:  # the mark ends the prefix that siblings share
            body["system"] = [{"type": "text", "text": request.system, **CACHE_MARK}]
        if request.thinking:
            body |= self._thinking(request.thinking, limit)
        if fast:
            body["speed"] = "fast"
        if request.response_schema is not None:
            format_ = {"type": "json_schema", "schema": request.response_schema}
            body.setdefault("output_config", {})["format"] = format_
        turns: list[dict[str, Json]] = []
        for message in request.messages:
            role = "assistant" if isinstance(message, AssistantMessage) else "user"
            if turns and turns[-1]["role"] == role:
                turns[-1]["content"] += self._content(message)
            elif content := self._content(message):
                turns.append({"role": role, "content": content})
        # Writing to the cache costs extra, which a child that ends in one turn never wins back.
        if len(turns) > 1:
            turns[-1]["content"][-1] = turns[-1]["content"][-1] | CACHE_MARK
        body["messages"] = turns
        return body

    def _thinking(self, thinking: Thinking, limit: int) -> dict[str, Json]:
        effort = self.family.effort(thinking)
        if effort == "none":
            return {"thinking": {"type": "disabled"}}
        if self.family.adaptive:
            return {"thinking": {"type": "adaptive"}, "output_config": {"effort": effort}}
        # The budget counts towards the limit, so leave room for the answer.
        budget = min(THINKING_BUDGETS.get(thinking, limit), limit * 3 // 4)
        return {"thinking": {"type": "enabled", "budget_tokens": budget}} if budget >= 1024 else {}

    def _content(self, message: Message) -> list[dict[str, Json]]:
        if isinstance(message, ToolMessage):
            result = {"tool_use_id": message.call_id, "content": message.text}
            return [{"type": "tool_result", **result, "is_error": message.is_error}]
        # The API refuses a blank text block.
        text = [{"type": "text", "text": message.text}] if message.text.strip() else []
        if isinstance(message, AssistantMessage):
            return list(self.opaque(message) or [*text, *map(_tool_use, message.calls)])
        return text
