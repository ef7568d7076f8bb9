"""OpenAI's Chat Completions, as OpenAI and its many imitators speak it."""

from collections.abc import Callable

import msgspec

from volery.models.protocol import ModelRequest
from volery.models.wires.base import Draft, ErrorEvent, Wire, echo_arguments, parse_arguments
from volery.records.base import Json, to_json
from volery.records.messages import (
    AssistantMessage,
    Message,
    Stop,
    ToolCall,
    ToolMessage,
    ToolSpec,
)

STOPS = {"length": Stop.CUT_OFF, "content_filter": Stop.FILTERED}
SILENCE = "(no reply)"
"""Some servers refuse a past reply with neither text nor calls."""


class _Function(msgspec.Struct):
    name: str | None = None
    arguments: str | dict[str, Json] | None = None


class _CallDelta(msgspec.Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Json = None  # Gemini's thought signature


class _Delta(msgspec.Struct):
    content: str | list[dict[str, Json]] | None = None
    refusal: str | None = None
    tool_calls: list[_CallDelta] | None = None
    reasoning_content: str | None = None  # DeepSeek, Kimi, llama.cpp
    reasoning_details: list[dict[str, Json]] | None = None  # OpenRouter
    extra_content: Json = None


class _Choice(msgspec.Struct):
    delta: _Delta | None = None
    message: _Delta | None = None  # from a server that does not stream
    finish_reason: str | None = None


class _PromptDetails(msgspec.Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _PromptDetails | None = None
    cost: Json = None


class _Chunk(msgspec.Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    service_tier: str | None = None
    error: Json = None
    object: str | None = None


_decode = msgspec.json.Decoder(_Chunk).decode


class _Call(msgspec.Struct):
    id: str = ""
    name: str = ""
    pieces: list[str] = []
    extra_content: Json = None

    def is_whole(self) -> bool:
        closed = bool(self.pieces) and self.pieces[-1].rstrip().endswith("}")
        return closed and parse_arguments("".join(self.pieces)) is not None

    def ends_before(self, id_: str, name: str, arguments: str) -> bool:
        """Whether a delta with this call's index starts another: some servers give all index 0."""
        if name and self.name and name != self.name:
            return True
        if id_ and self.id and id_ != self.id:
            return bool(name) or self.is_whole()
        return bool(name) and arguments.startswith("{") and self.is_whole()


class CompletionsDraft(Draft):
    def __init__(self, on_text: Callable[[str], None]) -> None:
        super().__init__(on_text)
        self._calls: list[_Call] = []
        self._open: dict[int | None, _Call] = {}
        self._reasoning: list[str] = []
        self._details: list[dict[str, Json]] = []
        self._extra_content: Json = None

    def feed(self, event: bytes) -> None:
        if event == b"[DONE]":
            self.finished = True
            return
        chunk = _decode(event)
        if chunk.error or chunk.object == "error":
            raise ErrorEvent(event)
        for choice in chunk.choices or ():
            if choice.finish_reason == "error":
                raise ErrorEvent(event)
            if delta := choice.delta or (None if self._text or self._calls else choice.message):
                self._add(delta)
            # The content says whether there are tool calls; this word often disagrees with it.
            if choice.finish_reason:
                self.finished = True
                self.stop = STOPS.get(choice.finish_reason, self.stop)
        if chunk.service_tier:
            self.tokens.fast = chunk.service_tier in ("priority", "fast")
        if chunk.usage:
            self._count(chunk.usage)

    def _add(self, delta: _Delta) -> None:
        if isinstance(delta.content, list):
            self.say("".join(str(part.get("text", "")) for part in delta.content))
        elif delta.content:
            self.say(delta.content)
        if delta.refusal:
            self.say(delta.refusal)
            self.stop = Stop.FILTERED
        if delta.reasoning_content:
            self._reasoning.append(delta.reasoning_content)
        self._details += delta.reasoning_details or ()
        self._extra_content = delta.extra_content or self._extra_content
        for call in delta.tool_calls or ():
            self._add_to_call(call)

    def _add_to_call(self, delta: _CallDelta) -> None:
        function = delta.function or _Function()
        id_, name, given = delta.id or "", function.name or "", function.arguments
        arguments = to_json(given) if isinstance(given, dict) else given or ""
        call = self._open.get(delta.index)
        if call is None or call.ends_before(id_, name, arguments):
            call = _Call()
            self._calls.append(call)
        self._open[delta.index] = self._open[None] = call
        call.id = call.id or id_
        call.name = call.name or name
        call.extra_content = delta.extra_content or call.extra_content
        if arguments:
            call.pieces.append(arguments)

    def _count(self, usage: _Usage) -> None:
        tokens, details = self.tokens, usage.prompt_tokens_details or _PromptDetails()
        tokens.input = usage.prompt_tokens or 0
        # Gemini counts its thinking only in the total.
        tokens.output = max(usage.completion_tokens or 0, (usage.total_tokens or 0) - tokens.input)
        tokens.cache_read = details.cached_tokens or 0
        tokens.cache_write = details.cache_write_tokens or 0
        if isinstance(usage.cost, int | float):
            tokens.billed = usage.cost

    def calls(self) -> list[ToolCall]:
        return [ToolCall(call.id, call.name, "".join(call.pieces)) for call in self._calls]

    def opaque(self) -> Json:
        found: dict[str, Json] = {}
        # Servers want reasoning text back only with the calls that it led to.
        if self._reasoning and self._calls:
            found["reasoning_content"] = "".join(self._reasoning)
        if self._details:
            found["reasoning_details"] = _join_details(self._details)
        if self._extra_content:
            found["extra_content"] = self._extra_content
        if any(extras := [call.extra_content for call in self._calls]):
            found["calls"] = extras
        return found


def _join_details(fragments: list[dict[str, Json]]) -> list[dict[str, Json]]:
    """A signature covers a whole block of reasoning, which arrives in fragments."""
    blocks: list[list[dict[str, Json]]] = []
    for fragment in fragments:
        last = blocks[-1][-1] if blocks else {}
        same = all(last.get(key) == fragment.get(key) for key in ("type", "index"))
        if blocks and same and "data" not in fragment:
            blocks[-1].append(fragment)
        else:
            blocks.append([fragment])
    return [
        {key: value for part in block for key, value in part.items() if value is not None}
        | {
            key: "".join(str(part.get(key) or "") for part in block)
            for key in ("text", "summary")
            if key in block[0]
        }
        for block in blocks
    ]


class Completions(Wire):
    draft = CompletionsDraft

    def url(self, base: str) -> str:
        return f"{base}/chat/completions"

    @staticmethod
    def tool(spec: ToolSpec) -> dict[str, Json]:
        function = {"name": spec.name, "description": spec.description, "parameters": spec.schema}
        return {"type": "function", "function": function}

    def body(self, request: ModelRequest, fast: bool) -> dict[str, Json]:
        system = [{"role": "system", "content": request.system}] if request.system else []
        messages: list[dict[str, Json]] = [*system, *map(self._message, request.messages)]
        body: dict[str, Json] = {
            "model": self.model_id,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if request.tools:
            body["tools"] = self.tools(request.tools)
        if self.max_tokens:
            limit = "max_completion_tokens" if self.family.maker == "openai" else "max_tokens"
            body[limit] = self.max_tokens
        if effort := self.family.effort(request.thinking):
            body["reasoning_effort"] = effort
        if fast:
            body["service_tier"] = "priority"
        if request.response_schema is not None:
            schema = {"name": "result", "schema": request.response_schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        if self.name.startswith("openrouter/anthropic/"):
            # OpenRouter's other models cache unasked.
            for message in messages[:1] + (messages[-1:] if len(request.messages) > 1 else []):
                mark = {"cache_control": {"type": "ephemeral"}}
                message["content"] = [{"type": "text", "text": message["content"], **mark}]
        body["messages"] = messages
        return body

    def _message(self, message: Message) -> dict[str, Json]:
        if isinstance(message, ToolMessage):
            return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
        if not isinstance(message, AssistantMessage):
            return {"role": "user", "content": message.text}
        text = message.text or ("" if message.calls else SILENCE)
        said = {"role": "assistant", "content": text, **(self.opaque(message) or {})}
        extras = iter(said.pop("calls", ()))
        for call in message.calls:
            function = {"name": call.name, "arguments": echo_arguments(call)}
            sent = {"id": call.id, "type": "function", "function": function}
            if extra := next(extras, None):
                sent["extra_content"] = extra
            said.setdefault("tool_calls", []).append(sent)
        return said
