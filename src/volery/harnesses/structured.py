"""Structured output: the tool that a child answers through, and the judge of its answer."""

from functools import lru_cache

import jsonschema_rs
import msgspec

from volery.records.base import Json, to_json
from volery.records.errors import Refused
from volery.records.messages import ToolSpec
from volery.records.nesting import decode_shallow

TOOL_NAME = "structured_output"
MAX_SCHEMA_BYTES = 1_000_000
_SHOWN_FAULTS = 5
_DEFINITIONS = ("$defs", "definitions")
_HOLD_DATA = ("const", "enum", "default", "examples")
_HOLD_NAMES = (*_DEFINITIONS, "properties", "patternProperties", "dependentSchemas")


class Accepted(msgspec.Struct):
    value: Json


class Rejected(msgspec.Struct):
    reason: str


class Shape:
    """A JSON Schema that an answer must fit."""

    def __init__(self, schema: Json) -> None:
        try:
            self._validator = jsonschema_rs.validator_for(
                schema, validate_formats=False, offline=True
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            cause = str(error).partition("\n")[0]
            raise Refused(f"The schema is not a valid JSON Schema: {cause}") from None
        self.tool = ToolSpec(TOOL_NAME, "Give your final result. Call it once.", _wrap(schema))

    def judge(self, value: Json) -> Accepted | Rejected:
        if self._validator.is_valid(value):
            return Accepted(value)
        if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
            return self.judge_text(value)
        faults = zip(range(_SHOWN_FAULTS), self._validator.iter_errors(value), strict=False)
        return Rejected("; ".join(_describe(fault) for _, fault in faults))

    def judge_text(self, text: str) -> Accepted | Rejected:
        try:
            return self.judge(decode_shallow(text))
        except (ValueError, RecursionError) as error:
            return Rejected(f"the result is not JSON that fits the schema: {error}")

    def judge_call(self, arguments: str) -> Accepted | Rejected:
        try:
            match decode_shallow(arguments or "{}"):
                case {"result": value}:
                    return self.judge(value)
                case _:
                    return Rejected('the call has no "result" argument')
        except (ValueError, RecursionError) as error:
            return Rejected(f"the arguments are not JSON: {error}")


def shape_of(schema: Json) -> Shape:
    """Raises Refused for a bad schema. Siblings share one compiled copy."""
    text = to_json(schema)
    if len(text) > MAX_SCHEMA_BYTES:
        raise Refused(f"The schema is over the limit of {MAX_SCHEMA_BYTES:,} bytes.")
    return _compile(text)


@lru_cache(maxsize=256)
def _compile(text: str) -> Shape:
    return Shape(msgspec.json.decode(text))


def _describe(fault: jsonschema_rs.ValidationError) -> str:
    place = "".join(f"/{part}" for part in fault.instance_path)
    # The message quotes the value first, so a long one is cut from the front.
    return f"result{place}: {fault.message[-300:]}"


def _wrap(schema: Json) -> dict[str, Json]:
    """Nest a schema under `result`, so that any root can be a tool's argument."""
    inner = _repoint(schema) if isinstance(schema, dict) else {}
    hoisted = {key: inner.pop(key) for key in _DEFINITIONS if key in inner}
    inner.pop("$schema", None)
    root = {"$id": inner.pop("$id")} if "$id" in inner else {}
    wrapper = {"type": "object", "properties": {"result": inner}, "required": ["result"]}
    return root | wrapper | hoisted


def _repoint(node: Json) -> Json:
    if isinstance(node, list):
        return [_repoint(item) for item in node]
    if not isinstance(node, dict):
        return node
    moved = dict(node)
    for key, value in node.items():
        if key == "$ref":
            moved[key] = _move(value)
        elif key in _HOLD_NAMES and isinstance(value, dict):
            moved[key] = {name: _repoint(part) for name, part in value.items()}
        elif key not in _HOLD_DATA:
            moved[key] = _repoint(value)
    return moved


def _move(reference: Json) -> Json:
    match str(reference).split("/"):
        case ["#", first, *_] if first in _DEFINITIONS:
            return reference
        case ["#", *path]:
            return "/".join(["#/properties/result", *path])
        case _:
            return reference
