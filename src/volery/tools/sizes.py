"""How much a tool hands over: a page at a time to a model, and up to a limit to a script."""

from volery.records.errors import ToolError
from volery.tools.protocol import ToolContext

MAX_BYTES = 16 << 20
"""The largest file, page or value that a tool handles."""
PAGE_CHARACTERS = 30_000


def page_of(text: str, number: int) -> str:
    """Pages end with a line where they can, and say how to go on."""
    starts = [0]
    while (end := starts[-1] + PAGE_CHARACTERS) < len(text):
        starts.append(text.rfind("\n", end - PAGE_CHARACTERS // 2, end) + 1 or end)
    if number > len(starts):
        raise ToolError(f"The last page is {len(starts)}.", "invalid_arguments")
    if number == len(starts):
        return text[starts[-1] :]
    more = f"[Page {number} of {len(starts)}. Call again with page: {number + 1} for more.]"
    return f"{text[starts[number - 1] : starts[number]]}\n{more}"


def paged(text: str, number: int, context: ToolContext) -> str:
    return page_of(text, number) if context.for_model else text


def too_large(what: str, remedy: str = "") -> ToolError:
    return ToolError(f"{what} is over {MAX_BYTES >> 20} MiB. {remedy}".strip(), "too_large")
