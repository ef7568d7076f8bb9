"""The process that runs an embedded model: JSON lines in and out, until its input closes."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeAlias

import msgspec

from volery.models.faults import classify
from volery.models.local_files import download
from volery.records.errors import Fault, ModelError
from volery.records.messages import ToolCall

BATCH = 8
"""How many replies are generated at once. Each holds its own attention cache in memory."""
GUIDANCE = {
    "whitespace_flexible": False,  # A small model can write white space without end.
    "item_separator": ", ",
    "key_separator": ": ",
    "lenient": True,  # Skip keywords that a grammar cannot enforce. The caller validates.
}
PLAIN_OBJECT = {"type", "properties", "required", "title", "description", "$schema", "$defs"}
"""A schema with only these keywords is closed, or a small model goes on inventing keys."""


class Generate(msgspec.Struct, tag=True):
    id: int
    messages: list[dict[str, str]]
    tools: list[str]
    schema: str | None
    think: bool
    max_tokens: int


class Cancel(msgspec.Struct, tag=True):
    id: int


class Text(msgspec.Struct, tag=True):
    id: int
    text: str


class Done(msgspec.Struct, tag=True):
    id: int
    calls: list[ToolCall] = []
    finish_reason: str = ""
    input_tokens: int = 0
    output_tokens: int = 0


class Failed(msgspec.Struct, tag=True):
    id: int | None
    """None when the model could not be loaded."""
    message: str
    fault: Fault


class Fetched(msgspec.Struct, tag=True):
    done: int
    total: int


Output: TypeAlias = Text | Done | Failed


class Engine:
    def __init__(self, model_id: str, folder: Path) -> None:
        # Whatever a library prints must not get among the replies.
        self._pipe = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        self._wanted: set[int] = set()
        self._threads = ThreadPoolExecutor(BATCH)
        self._loaded = threading.Event()
        self._submitting = threading.Lock()
        self._threads.submit(self._load, model_id, folder)

    def serve(self) -> None:
        decode = msgspec.json.Decoder(Generate | Cancel).decode
        for line in sys.stdin.buffer:
            order = decode(line)
            if isinstance(order, Cancel):
                self._wanted.discard(order.id)
            else:
                self._wanted.add(order.id)
                self._threads.submit(self._answer, order)

    def _load(self, model_id: str, folder: Path) -> None:
        try:
            download(model_id, folder, lambda *counts: self._send(Fetched(*counts)))
            from mistralrs import Runner, Which

            which: Any = Which.Plain(model_id=str(folder.resolve()))
            self._runner = Runner(which, max_seqs=BATCH, token_source="none")
            # Some models load and then fail at each request, which is no fault of any child's.
            self._generate(Generate(-1, [{"role": "user", "content": "Hi"}], [], None, False, 1))
            self._loaded.set()
        except ModelError as error:
            self._send(Failed(None, str(error), error.fault))
        except BaseException as error:  # A Rust panic is not an Exception.
            self._send(Failed(None, f"it cannot be loaded: {error}", Fault.UNKNOWN_MODEL))

    def _answer(self, order: Generate) -> None:
        self._loaded.wait()
        try:
            if order.id in self._wanted:
                self._send(self._generate(order))
        except BaseException as error:
            self._send(Failed(order.id, str(error), classify(400, str(error), {}, None)))

    def _generate(self, order: Generate) -> Done:
        from mistralrs import ChatCompletionRequest, ToolChoice

        request = ChatCompletionRequest(
            model="default",
            messages=order.messages,
            stream=True,
            max_tokens=order.max_tokens,
            enable_thinking=order.think,
            # Small models ramble at the default temperature of 1, and loop at a low one.
            temperature=0.6 if order.think else 0.3,
            top_k=1 if order.schema and _is_choice(order.schema) else 20,
            frequency_penalty=0.3,
            tool_schemas=order.tools or None,
            tool_choice=ToolChoice.Auto if order.tools else None,
            grammar=order.schema and _grammar(order.schema),
            grammar_type=order.schema and "json_schema",
        )
        done = Done(order.id)
        with self._submitting:  # The runner raises "Already borrowed" at a second caller.
            chunks: Any = self._runner.send_chat_completion_request(request)
        for chunk in chunks:
            if order.id not in self._wanted:
                break  # Dropping the stream ends the generation.
            choice = chunk.choices[0]
            if choice.delta.content:
                self._send(Text(order.id, choice.delta.content))
            for call in choice.delta.tool_calls or ():
                done.calls.append(ToolCall(call.id, call.function.name, call.function.arguments))
            done.finish_reason = choice.finish_reason or ""
            if chunk.usage:
                done.input_tokens = chunk.usage.prompt_tokens
                done.output_tokens = chunk.usage.completion_tokens
        return done

    def _send(self, output: Output | Fetched) -> None:
        self._pipe.write(msgspec.json.encode(output) + b"\n")
        self._pipe.flush()


def _is_choice(schema: str) -> bool:
    """A pick from a list cannot loop, so it is not left to chance."""
    given = msgspec.json.decode(schema)
    return isinstance(given, dict) and ("enum" in given or given.get("type") == "boolean")


def _grammar(schema: str) -> str:
    given = msgspec.json.decode(schema)
    guided = given if isinstance(given, dict) else {}
    if "properties" in guided and guided.keys() <= PLAIN_OBJECT:
        required = set(guided.get("required", ()))
        guided["additionalProperties"] = not required <= guided["properties"].keys()
    return msgspec.json.encode(guided | {"x-guidance": GUIDANCE}).decode()


if __name__ == "__main__":
    os.environ.setdefault("RUST_LOG", "off")
    try:
        Engine(sys.argv[1], Path(sys.argv[2])).serve()
    finally:
        os._exit(0)  # Without waiting for a download or a generation.
