"""Python types as schemas, and Python functions as tools. Pydantic reads the annotations."""

import asyncio
import inspect
import re
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any

from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from volery.records.base import Json, to_json
from volery.records.errors import ToolError
from volery.records.messages import ToolSpec
from volery.tools.protocol import Effect, Tool, ToolContext, ToolResult
from volery.tools.sizes import MAX_BYTES, too_large

_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class Typed:
    """A type, or the parameters of a function, as JSON sees it."""

    def __init__(self, annotated: Any) -> None:
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(annotated)
            self.schema = self._adapter.json_schema()
        except (PydanticUserError, PydanticUndefinedAnnotation) as error:
            raise TypeError(f"{annotated!r} has no JSON Schema: {error.message}") from None

    def parse(self, value: Json) -> Any:
        """Makes an instance of the type, or calls the function. Raises ValueError."""
        try:
            return self._adapter.validate_json(to_json(value))
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, f['loc']))}: {f['msg']}" for f in error.errors())
            raise ValueError("; ".join(fault.removeprefix(": ") for fault in faults)) from None


@lru_cache(maxsize=256)
def typed(kind: Hashable) -> Typed:
    return Typed(kind)


def function_tool(function: Callable[..., object]) -> Tool:
    name = getattr(function, "__name__", "")
    if not inspect.isroutine(function) or not _TOOL_NAME.fullmatch(name):
        raise TypeError(f"A tool is a name, or a function with an ASCII name, not {function!r}.")
    signature = Typed(function)
    if signature.schema.get("type") != "object":
        raise TypeError(f"Every parameter of the tool {name} must be one that a keyword can set.")

    async def run(params: dict[str, Json], _: ToolContext) -> ToolResult:
        try:
            if inspect.iscoroutinefunction(function):
                value = signature.parse(params)
            else:
                value = await asyncio.to_thread(signature.parse, params)
            if inspect.isawaitable(value):
                value = await value
            result = ToolResult(to_jsonable_python(value, fallback=str))
            size = len(result.for_model().encode())
        except Exception as error:
            said = f"{type(error).__name__}: {error}"
            raise ToolError(said.encode(errors="replace").decode()) from None
        if size > MAX_BYTES:
            raise too_large(f"The result of {name}")
        return result

    spec = ToolSpec(name, inspect.getdoc(function) or "", signature.schema)
    return Tool(spec, Effect.EXTERNAL, run, given=True)
