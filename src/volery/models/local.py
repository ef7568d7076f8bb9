"""The embedded model, which `local_engine` runs in a process of its own.

mistral.rs holds the GIL while it loads, and a download cannot be interrupted. In a process,
neither can freeze a swarm, and a model too large for the machine does not take the swarm with it.
"""

import asyncio
import itertools
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

import msgspec

from volery.config.schema import ModelEntry
from volery.models import local_files
from volery.models.faults import tidy
from volery.models.local_engine import Cancel, Done, Failed, Fetched, Generate, Output, Text
from volery.models.protocol import ModelRequest, Reply
from volery.models.wires.base import mend_calls, parse_arguments
from volery.models.wires.completions import STOPS, Completions
from volery.records.base import to_json
from volery.records.errors import Fault, ModelError, UsageError
from volery.records.events import Downloading
from volery.records.messages import AssistantMessage, Stop, ToolMessage, Usage
from volery.records.tilde import expanded

MAX_TOKENS = 2048
"""A small model can repeat itself until its window is full."""

_decode: Callable[[bytes], Output | Fetched] = msgspec.json.Decoder(Output | Fetched).decode


def locate(model_id: str) -> str:
    """A folder as an absolute path, so that a resume finds it from anywhere; or a hub id."""
    if find_spec("mistralrs") is None or find_spec("huggingface_hub") is None:
        raise UsageError(f"local/{model_id} needs an extra: pip install 'volery[local]'")
    if model_id.startswith(("/", "./", "../", "~/")):
        folder = expanded(model_id).resolve()
        if not (folder / "config.json").is_file():
            raise UsageError(f"local/{model_id}: {folder} is not a folder with a config.json")
        return str(folder)
    if not re.fullmatch(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", model_id):
        raise UsageError(
            f"local/{model_id} is neither a Hugging Face id, as in local/OWNER/NAME, "
            "nor a folder, as in local/./FOLDER or local//ABSOLUTE/FOLDER"
        )
    return model_id


class LocalModel:
    priced = True

    def __init__(
        self, entry: ModelEntry, links: Path, on_download: Callable[[Downloading], None]
    ) -> None:
        self._entry, self._on_download = entry, on_download
        self._name = f"local/{entry.id}"
        # Joining leaves an absolute path as it is, so this is also where a folder's files are.
        self._folder = links / entry.id
        self._ids = itertools.count()
        self._waiting: dict[int, asyncio.Queue[Output]] = {}
        self._orders: asyncio.Queue[Generate | Cancel] = asyncio.Queue()
        self._engine: asyncio.Task[None] | None = None

    @cached_property
    def calls_tools(self) -> bool:
        if self._entry.tools is not None:
            return self._entry.tools
        return local_files.template_takes_tools(self._entry.id, self._folder)

    @property
    def context_window(self) -> int | None:
        return self._entry.context_window or local_files.context_window(self._folder)

    async def complete(self, request: ModelRequest, on_text: Callable[[str], None]) -> Reply:
        order = Generate(
            next(self._ids),
            _chat(request),
            [to_json(Completions.tool(tool)) for tool in request.tools],
            None if request.response_schema is None else to_json(request.response_schema),
            request.thinking not in (None, "off"),
            self._entry.max_tokens or MAX_TOKENS,
        )
        if self._engine is None:
            self._engine = asyncio.create_task(self._run_engine())
        outputs = self._waiting[order.id] = asyncio.Queue()
        self._orders.put_nowait(order)
        pieces = []
        try:
            while isinstance(output := await outputs.get(), Text):
                pieces.append(output.text)
                on_text(output.text)
        finally:
            del self._waiting[order.id]
            self._orders.put_nowait(Cancel(order.id))
        if not isinstance(output, Done):
            raise ModelError(tidy(f"{self._name}: {output.message}", ()), output.fault)
        stop = STOPS.get(output.finish_reason, Stop.COMPLETE)
        message = AssistantMessage("".join(pieces), mend_calls(output.calls), stop)
        return Reply(message, Usage(output.input_tokens, output.output_tokens, 0.0))

    async def aclose(self) -> None:
        if engine := self._engine:
            engine.cancel()
            await asyncio.wait([engine])

    async def _run_engine(self) -> None:
        """Own the process. When it ends, all who wait are told, and the next request starts one."""
        failure = Failed(None, "the engine stopped. Is there enough memory?", Fault.UNAVAILABLE)
        try:
            process = await asyncio.create_subprocess_exec(
                # -P keeps the workspace off its import path.
                *(sys.executable, "-P", "-m", "volery.models.local_engine"),
                *(self._entry.id, self._folder),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                start_new_session=True,  # Ctrl-C is for its owner to handle.
                limit=1 << 24,
            )
            assert process.stdin and process.stdout
            sender = asyncio.create_task(self._send_orders(process.stdin))
            try:
                async for line in process.stdout:
                    output = _decode(line)
                    if isinstance(output, Failed) and output.id is None:
                        failure = output
                        break
                    if isinstance(output, Fetched):
                        self._on_download(Downloading(self._name, output.done, output.total))
                    elif output.id in self._waiting:
                        self._waiting[output.id].put_nowait(output)
            finally:
                sender.cancel()
                with suppress(ProcessLookupError):
                    process.kill()
                process.stdin.close()
                await process.communicate()
        except OSError as error:
            failure.message = f"the engine cannot start: {error}"
        finally:
            self._engine, self._orders = None, asyncio.Queue()
            for outputs in self._waiting.values():
                outputs.put_nowait(failure)

    async def _send_orders(self, pipe: asyncio.StreamWriter) -> None:
        while (order := await self._orders.get()) and not pipe.is_closing():
            pipe.write(msgspec.json.encode(order) + b"\n")


def _chat(request: ModelRequest) -> list[dict[str, str]]:
    """The binding passes only role and content, so past calls go in as text, in Qwen's form."""
    chat = [{"role": "system", "content": request.system}] if request.system else []
    for message in request.messages:
        role, lines = "tool" if isinstance(message, ToolMessage) else "user", [message.text]
        if isinstance(message, AssistantMessage):
            role = "assistant"
            for call in message.calls:
                written = {"name": call.name, "arguments": parse_arguments(call.arguments) or {}}
                lines.append(f"<tool_call>\n{to_json(written)}\n</tool_call>")
        chat.append({"role": role, "content": "\n".join(filter(None, lines))})
    return chat
