"""A conversation, in a form that no provider owns."""

from enum import StrEnum
from typing import Literal, TypeAlias

from volery.records.base import FrozenRecord, Json, Record

Thinking: TypeAlias = Literal["off", "minimal", "low", "medium", "high", "xhigh", "max"]
FastMode: TypeAlias = bool | Literal["auto"]


class Usage(FrozenRecord, frozen=True, omit_defaults=False):
    input_tokens: int = 0
    """With cached tokens, read or written."""
    output_tokens: int = 0
    """With reasoning tokens."""
    cost_usd: float | None = None
    """None where no price is known."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        unpriced = self.cost_usd is None and other.cost_usd is None
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            None if unpriced else (self.cost_usd or 0.0) + (other.cost_usd or 0.0),
        )


class ToolSpec(Record):
    """A tool as a model sees it."""

    name: str
    description: str
    schema: dict[str, Json]


class ToolCall(Record):
    id: str
    name: str
    arguments: str
    """As the model wrote them, which is not always JSON."""


class Stop(StrEnum):
    COMPLETE = "complete"
    CUT_OFF = "cut_off"  # it hit the output limit
    FILTERED = "filtered"  # a content filter or a refusal ended it


class UserMessage(Record, tag="user", tag_field="role"):
    text: str


class AssistantMessage(Record, tag="assistant", tag_field="role"):
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    stop: Stop = Stop.COMPLETE
    opaque: dict[str, Json] | None = None
    """Reasoning blocks and signatures that the vendor wants back. Only its client reads them."""


class ToolMessage(Record, tag="tool", tag_field="role"):
    call_id: str
    name: str
    text: str
    is_error: bool = False


Message: TypeAlias = UserMessage | AssistantMessage | ToolMessage


class RateHint(Record):
    """What a provider's per-minute headers say of the window that is closest to its limit."""

    remaining_requests: int
    reset_seconds: float
