"""A script, and what passes between it and its host."""

from enum import StrEnum

import msgspec

from volery.records.base import Record


class Language(StrEnum):
    JAVASCRIPT = "javascript"
    TYPESCRIPT = "typescript"
    PYTHON = "python"


class Program(Record):
    name: str
    """What errors call the file."""
    language: Language
    source: str
    args: str = "null"
    """As JSON."""
    tools: tuple[str, ...] = ()
    """The names under `tools`."""
    agents: bool = True
    """Whether `agents` exists."""
    max_tokens: int | None = None
    """The swarm's token budget."""


class Call(msgspec.Struct, array_like=True):
    """Something that a script asks of its host. It comes from the guest, so it is untrusted."""

    id: int
    """Counted up from 1 inside the VM. 0 marks a note, which gets no answer."""
    op: str
    params: msgspec.Raw


class Answer(msgspec.Struct, array_like=True):
    id: int
    ok: bool
    value: msgspec.Raw
    """The result, or else `{name, message}` and any more fields that the error should carry."""


class Snapshot(msgspec.Struct):
    data: bytes
    whole: bool
    """It stands alone, so the snapshots before it can go."""
    runtime: str
    """The build of the engine that can read it."""


class Script(Record):
    """One run of a program within a swarm."""

    number: int
    origin: str
    """Names the call that began it."""
    owner_key: str
    """The session that it acts for."""
    workspace: str | None = None
    asked: int = 0
    """How many children it has called for."""
    ended: bool = False
    value: msgspec.Raw = msgspec.Raw(b"null")
    error: str | None = None

    @property
    def group_id(self) -> str:
        return f"script:{self.number}"


class OpenCall(msgspec.Struct):
    call: Call
    made_at: float
    """By the swarm's clock."""
    is_resumed: bool = False
    """An earlier owner may have acted on it."""
