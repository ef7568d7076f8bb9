"""What the wire formats share."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar

import msgspec

from volery.models.families import Family
from volery.models.prices import Tokens
from volery.models.protocol import ModelRequest
from volery.records.base import Json
from volery.records.messages import AssistantMessage, Stop, ToolCall, ToolSpec


class ErrorEvent(Exception):
    """The server reported an error inside a 200 stream. The argument is that event."""


class Draft(ABC):
    """A reply while it streams in."""

    def __init__(self, on_text: Callable[[str], None]) -> None:
        self.finished = False
        """The server has said that the reply is whole. Usage may still follow."""
        self.stop = Stop.COMPLETE
        self.tokens = Tokens()
        self._on_text = on_text
        self._text: list[str] = []

    @abstractmethod
    def feed(self, event: bytes) -> None: ...

    @abstractmethod
    def calls(self) -> list[ToolCall]: ...

    @abstractmethod
    def opaque(self) -> Json:
        """What the server wants back on the next turn, if anything."""

    def say(self, text: str) -> None:
        if text:
            self._text.append(text)
            self._on_text(text)

    def message(self, model_name: str) -> AssistantMessage:
        # Half a reasoning block has no signature, and would spoil every later request.
        opaque = self.opaque() if self.stop is Stop.COMPLETE else None
        return AssistantMessage(
            "".join(self._text),
            mend_calls(self.calls()),
            self.stop,
            {model_name: opaque} if opaque else None,
        )


class Wire(ABC):
    draft: ClassVar[type[Draft]]

    def __init__(self, name: str, model_id: str, family: Family, max_tokens: int | None) -> None:
        """`name` is the model's `provider/id`."""
        self.name, self.model_id, self.family, self.max_tokens = name, model_id, family, max_tokens
        self._last_tools: tuple[Sequence[ToolSpec], msgspec.Raw] = (), msgspec.Raw()

    @abstractmethod
    def url(self, base: str) -> str: ...

    @abstractmethod
    def body(self, request: ModelRequest, fast: bool) -> dict[str, Json]: ...

    @staticmethod
    @abstractmethod
    def tool(spec: ToolSpec) -> dict[str, Json]: ...

    def tools(self, specs: Sequence[ToolSpec]) -> msgspec.Raw:
        """They are most of a short request, and siblings have the same."""
        if [*map(id, specs)] != [*map(id, self._last_tools[0])]:  # == takes true for 1
            self._last_tools = specs, msgspec.Raw(msgspec.json.encode([*map(self.tool, specs)]))
        return self._last_tools[1]

    def headers(self, key: str | None, fast: bool) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    def opaque(self, message: AssistantMessage) -> Json:
        """Signatures are good only with the model that made them."""
        return message.opaque.get(self.name) if message.opaque else None


def mend_calls(calls: list[ToolCall]) -> tuple[ToolCall, ...]:
    """Give each call an id of its own, and read empty arguments as none."""
    by_id: dict[str, ToolCall] = {}
    for call in calls:
        id_ = call.id if call.id and call.id not in by_id else f"call_{secrets.token_hex(12)}"
        by_id[id_] = ToolCall(id_, call.name, call.arguments.strip() or "{}")
    return tuple(by_id.values())


def parse_arguments(arguments: str) -> dict[str, Json] | None:
    try:
        return msgspec.json.decode(arguments, type=dict)
    except (msgspec.DecodeError, RecursionError):
        return None


def echo_arguments(call: ToolCall) -> str:
    """Many servers parse past calls too, and would refuse the conversation over a bad one."""
    return "{}" if parse_arguments(call.arguments) is None else call.arguments
