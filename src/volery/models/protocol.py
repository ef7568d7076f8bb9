"""What the native loop needs of a model."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol, TypeAlias

import msgspec

from volery.records.base import Json
from volery.records.messages import (
    AssistantMessage,
    FastMode,
    Message,
    RateHint,
    Thinking,
    ToolSpec,
    Usage,
)


class ModelRequest(msgspec.Struct):
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    thinking: Thinking | None = None
    fast_mode: FastMode = False
    response_schema: Json = None
    """A decoding constraint on the reply's text, for a model that cannot call tools."""


class Reply(msgspec.Struct):
    message: AssistantMessage
    usage: Usage
    rate: RateHint | None = None


Send: TypeAlias = Callable[[], Awaitable[Reply]]


class Model(Protocol):
    @property
    def calls_tools(self) -> bool: ...

    @property
    def context_window(self) -> int | None: ...

    @property
    def priced(self) -> bool:
        """Whether the usage of its replies carries a cost."""

    async def complete(self, request: ModelRequest, on_text: Callable[[str], None]) -> Reply:
        """Send one request, once. Raises ModelError, whose message never holds a key."""
