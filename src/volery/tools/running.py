"""One run of a tool, wherever it is, once policy has let it through."""

from collections.abc import Iterable

import msgspec

from volery.records.base import Json, to_json
from volery.records.effects import ToolOutcome
from volery.records.errors import ToolError
from volery.records.redaction import redact, worth_hiding
from volery.tools.protocol import Tool, ToolContext


async def run_tool(
    tool: Tool, params: Json, context: ToolContext, secrets: Iterable[str]
) -> ToolOutcome:
    try:
        result = await tool.run(params, context)
    except ToolError as error:
        return _scrub(ToolOutcome(text=str(error), error_code=error.code), secrets)
    if context.for_model:
        return _scrub(ToolOutcome(text=result.for_model(), files=result.files), secrets)
    return _scrub(ToolOutcome(result.value, files=result.files), secrets)


def _scrub(outcome: ToolOutcome, secrets: Iterable[str]) -> ToolOutcome:
    """A file or a command may hold one of Volery's own keys."""
    original = to_json(outcome)
    clean = redact(original, (to_json(secret)[1:-1] for secret in worth_hiding(secrets)))
    return outcome if clean == original else msgspec.json.decode(clean, type=ToolOutcome)
