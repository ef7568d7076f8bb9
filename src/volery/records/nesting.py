"""How deeply a value from a script or a model may nest."""

import msgspec

from volery.records.base import Json

MAX_NESTING = 200
"""Well below Python's recursion limit, so that what is stored can be read from any call depth."""


def nests_within(value: Json, depth: int) -> bool:
    level = [value]
    for _ in range(depth + 1):
        nested = [node for node in level if isinstance(node, list | dict)]
        if not nested:
            return True
        level = [
            part for node in nested for part in (node.values() if isinstance(node, dict) else node)
        ]
    return False


def decode_shallow(text: str | bytes) -> Json:
    """Raises ValueError or RecursionError."""
    value = msgspec.json.decode(text)
    if len(text) > 2 * MAX_NESTING and not nests_within(value, MAX_NESTING):
        raise ValueError(f"it is nested over {MAX_NESTING} levels deep")
    return value
