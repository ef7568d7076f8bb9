"""Tools as an MCP server, on the official SDK. The caller chooses the transport."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any, TypeAlias

import mcp_types as types
from mcp import MCPError
from mcp.server import Server, ServerRequestContext

from volery.records.base import Json
from volery.records.errors import VoleryError
from volery.records.messages import ToolSpec

PROGRESS_SECONDS = 10.0
_READ_ONLY = types.ToolAnnotations(
    read_only_hint=True, idempotent_hint=True, destructive_hint=False, open_world_hint=False
)


@dataclass(slots=True)
class Call:
    name: str
    arguments: dict[str, Json]
    meta: Mapping[str, Json] = field(default_factory=dict)
    """The client's `_meta`, where Codex names its turn."""
    status: Callable[[], str] = lambda: "Still running"
    """Words for each progress notification. Whoever answers the call may replace it."""


@dataclass(frozen=True, slots=True)
class Answer:
    text: str
    is_error: bool = False
    structured: dict[str, Json] | None = None


@dataclass(frozen=True, slots=True)
class Resource:
    uri: str
    name: str
    text: str
    description: str | None = None


Answering: TypeAlias = Callable[[Call], Awaitable[Answer]]


def build_server(
    specs: Callable[[], Sequence[ToolSpec]],
    answer: Answering,
    *,
    read_only: Collection[str] = (),
    instructions: str | None = None,
    resources: Sequence[Resource] = (),
    progress_seconds: float = PROGRESS_SECONDS,
) -> Server[Any]:
    """`answer` gets every call, even one to a tool that is not listed.

    It is cancelled when the client cancels or leaves. A VoleryError from it is an error result.
    """

    async def list_tools(*_: object) -> types.ListToolsResult:
        try:
            listed = specs()
        except VoleryError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None
        return types.ListToolsResult(tools=[_describe(s, s.name in read_only) for s in listed])

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        call = Call(params.name, params.arguments or {}, context.meta or {})
        heartbeat = asyncio.create_task(_keep_alive(context, call, progress_seconds))
        try:
            answered = await answer(call)
        except VoleryError as error:
            answered = Answer(str(error), is_error=True)
        finally:
            heartbeat.cancel()
        return types.CallToolResult(
            content=[types.TextContent(text=answered.text)],
            structured_content=answered.structured,
            is_error=answered.is_error,
        )

    async def list_resources(*_: object) -> types.ListResourcesResult:
        described = [
            types.Resource(
                uri=r.uri, name=r.name, description=r.description, mime_type="text/plain"
            )
            for r in resources
        ]
        return types.ListResourcesResult(resources=described)

    async def read_resource(
        _: object, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        contents = [
            types.TextResourceContents(uri=r.uri, text=r.text, mime_type="text/plain")
            for r in resources
            if r.uri == params.uri
        ]
        if not contents:
            raise MCPError(types.INVALID_PARAMS, f"There is no resource {params.uri}.")
        return types.ReadResourceResult(contents=[*contents])

    return Server(
        "volery",
        version=version("volery"),
        instructions=instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=list_resources if resources else None,
        on_read_resource=read_resource if resources else None,
    )


def _describe(spec: ToolSpec, is_read_only: bool) -> types.Tool:
    """Without annotations a client assumes the worst, which suits any other tool."""
    return types.Tool(
        name=spec.name,
        description=spec.description,
        input_schema=spec.schema,
        annotations=_READ_ONLY if is_read_only else None,
    )


async def _keep_alive(context: ServerRequestContext[Any], call: Call, seconds: float) -> None:
    """Clients drop a call that stays silent. The SDK sends nothing to one that did not ask."""
    for beat in itertools.count(1):
        await asyncio.sleep(seconds)
        await context.session.report_progress(beat, message=call.status())
