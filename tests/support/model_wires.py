"""The server's side of the three wire formats: reading a request, and streaming a reply."""

import itertools
import json
from dataclasses import dataclass, field

_ids = itertools.count(1)


@dataclass
class Say:
    """A good reply. A call is `(name, arguments)`; arguments that are a str go out as they are."""

    text: str = ""
    calls: list = ()
    stop: str | None = None
    """One of "cut_off" and "filtered", or the wire's own word. By default it fits the content."""
    input_tokens: int | None = 10
    """With the cached ones. None leaves usage out of the stream."""
    output_tokens: int = 5
    headers: dict = field(default_factory=dict)
    cached_tokens: int = 0
    reasoning: str = ""
    """Sent as the wire's reasoning block, signed "signed:" + the text."""


@dataclass
class Turn:
    role: str  # system, user, assistant or tool
    text: str = ""
    calls: list = field(default_factory=list)
    """(name, arguments as JSON text)"""


def _text(content):
    if isinstance(content, str | None):
        return content or ""
    return "\n".join(part["text"] for part in content if "text" in part)


def _calls(say, prefix):
    return [
        (f"{prefix}_{next(_ids)}", name, args if isinstance(args, str) else json.dumps(args))
        for name, args in say.calls
    ]


def _halves(text):
    """Two deltas, so that a client which keeps only one is found out."""
    return [part for part in (text[: len(text) // 2], text[len(text) // 2 :]) if part]


def _role(role):
    return "system" if role == "developer" else role


class Completions:
    api = "openai-completions"
    path = "/v1/chat/completions"

    def turns(self, body):
        for message in body["messages"]:
            functions = [call["function"] for call in message.get("tool_calls", ())]
            calls = [(function["name"], function["arguments"]) for function in functions]
            yield Turn(_role(message["role"]), _text(message.get("content")), calls)

    def tools(self, body):
        functions = [tool["function"] for tool in body.get("tools", ())]
        return {function["name"]: function.get("parameters") for function in functions}

    def error(self, fail):
        kind = "server_error" if fail.status >= 500 else fail.code or "invalid_request_error"
        return {"error": {"message": fail.message, "type": kind, "param": None, "code": fail.code}}

    def error_event(self, fail):
        return self.error(fail)

    def events(self, say, body):
        head = {
            "id": f"chatcmpl-{next(_ids)}",
            "object": "chat.completion.chunk",
            "created": 1,
            "model": body["model"],
        }

        def chunk(finish=None, **delta):
            return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

        yield chunk(role="assistant", content="")
        for part in _halves(say.reasoning):
            yield chunk(reasoning_content=part)
        for part in _halves(say.text):
            yield chunk(content=part)
        for index, (id_, name, arguments) in enumerate(_calls(say, "call")):
            function = {"name": name, "arguments": ""}
            start = {"index": index, "id": id_, "type": "function", "function": function}
            yield chunk(tool_calls=[start])
            for part in _halves(arguments):
                yield chunk(tool_calls=[{"index": index, "function": {"arguments": part}}])
        stop = {"cut_off": "length", "filtered": "content_filter"}.get(say.stop, say.stop)
        yield chunk(stop or ("tool_calls" if say.calls else "stop"))
        if say.input_tokens is not None and body.get("stream_options", {}).get("include_usage"):
            usage = {
                "prompt_tokens": say.input_tokens,
                "completion_tokens": say.output_tokens,
                "total_tokens": say.input_tokens + say.output_tokens,
                "prompt_tokens_details": {"cached_tokens": say.cached_tokens},
            }
            yield {**head, "choices": [], "usage": usage}
        yield "[DONE]"


class Responses:
    api = "openai-responses"
    path = "/v1/responses"
    error = Completions.error

    def turns(self, body):
        if body.get("instructions"):
            yield Turn("system", body["instructions"])
        items = body["input"]
        said = None  # One reply is several items on this wire.
        for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
            kind = item.get("type", "message")
            if kind.endswith("_call") or item.get("role") == "assistant":
                said = said or Turn("assistant")
                said.text += _text(item.get("content"))
                if kind.endswith("_call"):
                    said.calls.append((item.get("name"), item.get("arguments", item.get("input"))))
            elif kind.endswith("_call_output") or kind == "message":
                if said:
                    yield said
                said = None
                content = item.get("content", item.get("output"))
                yield Turn(_role(item.get("role", "tool")), _text(content))
        if said:
            yield said

    def tools(self, body):
        """A tool in a namespace is named `namespace.tool`, here and in `Say.calls`."""
        found = {}
        for tool in body.get("tools", ()):
            if tool["type"] == "namespace":
                found |= {f"{tool['name']}.{t['name']}": t.get("parameters") for t in tool["tools"]}
            else:
                found[tool.get("name", tool["type"])] = tool.get("parameters")
        return found

    def error_event(self, fail):
        error = {"code": fail.code, "message": fail.message, "param": None}
        return {"type": "error", **error, "sequence_number": 0}

    def events(self, say, body):
        for number, (kind, fields) in enumerate(self._events(say, body)):
            yield {"type": f"response.{kind}", **fields, "sequence_number": number}

    def _events(self, say, body):
        response = {
            "id": f"resp_{next(_ids)}",
            "object": "response",
            "created_at": 1,
            "model": body["model"],
            "status": "in_progress",
            "output": [],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
        }
        yield "created", {"response": response}
        output = []
        for index, (item, blank, deltas) in enumerate(self._items(say)):
            yield "output_item.added", {"output_index": index, "item": item | blank}
            for kind, fields in deltas:
                yield kind, {"item_id": item["id"], "output_index": index, **fields}
            yield "output_item.done", {"output_index": index, "item": item}
            output.append(item)
        reason = {"cut_off": "max_output_tokens", "filtered": "content_filter"}.get(say.stop)
        status = "incomplete" if reason else "completed"
        response = response | {"status": status, "output": output}
        if reason:
            response["incomplete_details"] = {"reason": reason}
        if say.input_tokens is not None:
            response["usage"] = {
                "input_tokens": say.input_tokens,
                "input_tokens_details": {
                    "cached_tokens": say.cached_tokens,
                    "cache_write_tokens": 0,
                },
                "output_tokens": say.output_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": say.input_tokens + say.output_tokens,
            }
        yield status, {"response": response}

    def _items(self, say):
        """Each finished item, what it lacks when it is announced, and the events between."""
        if say.reasoning:
            item = {
                "type": "reasoning",
                "id": f"rs_{next(_ids)}",
                "summary": [{"type": "summary_text", "text": say.reasoning}],
                "encrypted_content": f"signed:{say.reasoning}",
            }
            yield item, {"summary": []}, []
        if say.text:
            part = {"type": "output_text", "text": say.text, "annotations": []}
            item = {"type": "message", "id": f"msg_{next(_ids)}", "role": "assistant"}
            at = {"content_index": 0, "logprobs": []}
            deltas = [
                ("content_part.added", {"content_index": 0, "part": part | {"text": ""}}),
                *(("output_text.delta", {**at, "delta": half}) for half in _halves(say.text)),
                ("output_text.done", {**at, "text": say.text}),
                ("content_part.done", {"content_index": 0, "part": part}),
            ]
            item |= {"status": "completed", "content": [part]}
            yield item, {"status": "in_progress", "content": []}, deltas
        for id_, path, arguments in _calls(say, "call"):
            namespace, _, name = path.rpartition(".")
            item = {"type": "function_call", "id": f"fc_{next(_ids)}", "call_id": id_}
            item |= {"name": name, "arguments": arguments, "status": "completed"}
            if namespace:
                item["namespace"] = namespace
            deltas = [
                *(("function_call_arguments.delta", {"delta": h}) for h in _halves(arguments)),
                ("function_call_arguments.done", {"name": name, "arguments": arguments}),
            ]
            yield item, {"status": "in_progress", "arguments": ""}, deltas


class Messages:
    api = "anthropic-messages"
    path = "/v1/messages"
    error_types = {
        401: "authentication_error",
        402: "billing_error",
        403: "permission_error",
        404: "not_found_error",
        413: "request_too_large",
        429: "rate_limit_error",
        500: "api_error",
        529: "overloaded_error",
    }

    def turns(self, body):
        if body.get("system"):
            yield Turn("system", _text(body["system"]))
        for message in body["messages"]:
            content = message["content"]
            blocks = [] if isinstance(content, str) else content
            results = [block for block in blocks if block["type"] == "tool_result"]
            uses = [block for block in blocks if block["type"] == "tool_use"]
            for result in results:
                yield Turn("tool", _text(result.get("content")))
            if _text(content) or not results:
                calls = [(use["name"], json.dumps(use["input"])) for use in uses]
                yield Turn(message["role"], _text(content), calls)

    def tools(self, body):
        return {tool["name"]: tool.get("input_schema") for tool in body.get("tools", ())}

    def error(self, fail):
        usual = "api_error" if fail.status >= 500 else "invalid_request_error"
        kind = fail.code or self.error_types.get(fail.status, usual)
        return {"type": "error", "error": {"type": kind, "message": fail.message}}

    error_event = error

    def events(self, say, body):
        counted = say.input_tokens is not None
        message = {"id": f"msg_{next(_ids)}", "type": "message", "role": "assistant"}
        message |= {"model": body["model"], "content": []}
        message |= {"stop_reason": None, "stop_sequence": None}
        if counted:
            message["usage"] = {
                "input_tokens": say.input_tokens - say.cached_tokens,
                "cache_read_input_tokens": say.cached_tokens,
                "cache_creation_input_tokens": 0,
                "output_tokens": 1,
            }
        yield {"type": "message_start", "message": message}
        yield {"type": "ping"}
        for index, (block, deltas) in enumerate(self._blocks(say)):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        stop = {"cut_off": "max_tokens", "filtered": "refusal"}.get(say.stop, say.stop)
        stop = stop or ("tool_use" if say.calls else "end_turn")
        usage = {"usage": {"output_tokens": say.output_tokens}} if counted else {}
        delta = {"stop_reason": stop, "stop_sequence": None}
        yield {"type": "message_delta", "delta": delta, **usage}
        yield {"type": "message_stop"}

    def _blocks(self, say):
        if say.reasoning:
            deltas = [{"type": "thinking_delta", "thinking": h} for h in _halves(say.reasoning)]
            deltas.append({"type": "signature_delta", "signature": f"signed:{say.reasoning}"})
            yield {"type": "thinking", "thinking": "", "signature": ""}, deltas
        if say.text:
            deltas = [{"type": "text_delta", "text": half} for half in _halves(say.text)]
            yield {"type": "text", "text": ""}, deltas
        for id_, name, arguments in _calls(say, "toolu"):
            deltas = [{"type": "input_json_delta", "partial_json": h} for h in _halves(arguments)]
            yield {"type": "tool_use", "id": id_, "name": name, "input": {}}, deltas


WIRES = (Completions(), Responses(), Messages())
APIS = tuple(wire.api for wire in WIRES)
