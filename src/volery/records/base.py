"""The one way that records are laid out as JSON."""

from typing import Any, TypeAlias

import msgspec

Json: TypeAlias = Any
"""What `msgspec.json.decode` can return."""


class Record(msgspec.Struct, rename="camel", omit_defaults=True):
    """Stored and sent with camelCase keys. A field that is added later needs a default."""


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()
