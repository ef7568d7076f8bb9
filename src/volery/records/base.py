"""The one way that records are laid out as JSON."""

from typing import Any, TypeAlias, TypeVar

import msgspec

Json: TypeAlias = Any
"""What `msgspec.json.decode` can return."""


class Record(msgspec.Struct, rename="camel", omit_defaults=True):
    """Stored and sent with camelCase keys. A field that is added later needs a default."""


class FrozenRecord(msgspec.Struct, rename="camel", omit_defaults=True, frozen=True):
    """The same, and hashable."""


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


AnyRecord = TypeVar("AnyRecord", bound=Record)


def overlay(under: AnyRecord, over: Record) -> AnyRecord:
    """A copy of `under` with each field that `over` sets."""
    fields = msgspec.structs.asdict(over).items()
    return msgspec.structs.replace(under, **{k: v for k, v in fields if v is not None})
