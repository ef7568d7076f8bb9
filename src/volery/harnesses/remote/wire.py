"""What a worker and a gateway say to each other: a report, and then its answer."""

from typing import Annotated, TypeAlias

import msgspec

from volery.harnesses.protocol import AttemptSpec
from volery.records.base import Record
from volery.records.capacity import Reading
from volery.records.children import Outcome, Step
from volery.records.effects import ToolOutcome
from volery.records.errors import Fault, UsageError
from volery.records.messages import ToolCall, ToolMessage

MAX_MESSAGE_BYTES = 256 << 20
Hash: TypeAlias = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{32,64}\Z")]


def check_size(size: int) -> None:
    if size > MAX_MESSAGE_BYTES:
        raise UsageError(
            f"{size >> 20} MiB of text or files would pass between gateway and worker "
            f"at once. The limit is {MAX_MESSAGE_BYTES >> 20} MiB."
        )


class Claim(Record, tag=True):
    pass


class Fetch(Record, tag=True):
    have: Hash | None
    """A commit whose files the worker has."""


class Permit(Record, tag=True):
    pass


class CallTool(Record, tag=True):
    call: ToolCall
    key: str


class BeginTool(Record, tag=True):
    call: ToolCall
    key: str


class EndTool(Record, tag=True):
    call: ToolCall
    key: str
    outcome: ToolOutcome
    changes: bytes | None = None
    """A patch from the head commit to the worker's files, if the tool may have changed them."""


class Leave(Record, tag=True):
    """With neither an outcome nor an error, the attempt is handed back unfinished."""

    outcome: Outcome | None = None
    error: str | None = None
    fault: Fault | None = None
    retry_after: float | None = None


Ask: TypeAlias = Claim | Fetch | Permit | CallTool | BeginTool | EndTool | Leave


class Report(Record):
    """All that happened since the last answer. It may arrive twice."""

    ask: Ask | None = None
    at: int = 0
    """The place of the first of `steps` in the attempt."""
    steps: list[Step] = []
    denied: list[str] = []
    readings: list[Reading] = []
    notices: list[str] = []
    text: str = ""


class Source(Record):
    project: Hash
    head: Hash
    prefix: str
    """Where the workspace lies in the checkout."""
    changes: bytes


class Assignment(Record):
    spec: AttemptSpec
    past: list[Step]
    needs_price: bool
    source: Source | None


class Answer(Record):
    """Sent once all of the report is stored."""

    park: bool = False
    error: str | None = None
    """Why the real answer cannot be sent."""
    assignment: Assignment | None = None
    pack: bytes = b""
    message: ToolMessage | None = None
