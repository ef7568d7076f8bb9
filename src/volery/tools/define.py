"""Makes a tool of a function, with one type for both its schema and the check of its arguments."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated, TypeAlias, TypeVar

import msgspec

from volery.records.base import Json, Record
from volery.records.errors import ToolError
from volery.records.messages import ToolSpec
from volery.tools.protocol import Effect, Tool, ToolContext, ToolResult

Count: TypeAlias = Annotated[int, msgspec.Meta(ge=1)]
_JSON_TYPES = {str: "string", bool: "boolean", Count: "integer"}


class Arguments(Record, forbid_unknown_fields=True):
    pass


A = TypeVar("A", bound=Arguments)
Run: TypeAlias = Callable[[A, ToolContext], Awaitable[ToolResult]]


def spec_of(name: str, description: str, shape: type[Arguments]) -> ToolSpec:
    fields = msgspec.structs.fields(shape)
    schema = {
        "type": "object",
        "properties": {field.encode_name: _property(field.type) for field in fields},
        "required": [field.encode_name for field in fields if field.required],
    }
    return ToolSpec(name, description, schema)


def define(name: str, description: str, effect: Effect, shape: type[A], run: Run[A]) -> Tool:
    spec = spec_of(name, description, shape)

    async def checked(given: dict[str, Json], context: ToolContext) -> ToolResult:
        try:
            if isinstance(given, dict):  # models send null for what they mean to leave out
                given = {key: value for key, value in given.items() if value is not None}
            return await run(msgspec.convert(given, shape, strict=False), context)
        except (msgspec.ValidationError, UnicodeEncodeError) as error:
            takes = ", ".join(spec.schema["properties"])
            raise ToolError(f"{name}: {error}. It takes {takes}.", "invalid_arguments") from None
        except OSError as error:
            subject = given.get("path", name)
            code = "not_found" if isinstance(error, FileNotFoundError) else "tool_failed"
            raise ToolError(f"{subject}: {error.strerror or error}", code) from None

    return Tool(spec, effect, checked)


def _property(kind: Json) -> dict[str, Json]:
    """Only the type, to spare tokens, unless the annotation spells its schema out."""
    for meta in getattr(kind, "__metadata__", ()):
        if meta.extra_json_schema:
            return dict(meta.extra_json_schema)
    return {"type": _JSON_TYPES[kind]}


def shown(**schema: Json) -> msgspec.Meta:
    return msgspec.Meta(extra_json_schema=schema)


def in_thread(run: Callable[[A, ToolContext], ToolResult]) -> Run[A]:
    return lambda arguments, context: asyncio.to_thread(run, arguments, context)
