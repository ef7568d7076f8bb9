"""What a transcript says about a handoff: whether one is due, and what the attempt meant."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate

import msgspec

from volery.harnesses import prompts
from volery.harnesses.native import flatten
from volery.models.prices import BYTES_A_TOKEN
from volery.records.base import Json, to_json
from volery.records.children import Step
from volery.records.errors import ToolError
from volery.records.handoffs import Intent
from volery.records.messages import AssistantMessage, ToolCall, ToolMessage, ToolSpec, UserMessage
from volery.swarm.admission import digest
from volery.tools.protocol import Effect, Tool, ToolContext, ToolResult

LISTS = Intent.__struct_fields__
MAX_INTENT_CHARACTERS = 24_000
_RECORD_CHARACTERS = 8_000


def is_crowded(steps: Sequence[Step], fixed_characters: int, limit_pct: float) -> bool:
    """`fixed_characters` is the size of what a successor would be told all over again."""
    unseen = 0
    for step in reversed(steps):
        if step.window and step.usage:
            used = step.usage.tokens + unseen // BYTES_A_TOKEN
            fixed = fixed_characters // BYTES_A_TOKEN
            limit = limit_pct / 100
            # Where the task itself fills the window, a fresh context must at least gain something.
            return used >= max(limit * step.window, fixed + limit / 2 * abs(step.window - fixed))
        unseen += sum(len(message.text) for message in step.messages)
    return False


def replies_in(steps: Sequence[Step]) -> int:
    return sum(isinstance(message, AssistantMessage) for message in flatten(steps))


def stated_intent(steps: Sequence[Step]) -> Intent | None:
    for call, result in _exchanges(steps):
        if call.name == HANDOFF_TOOL.spec.name and not result.is_error:
            with suppress(ToolError, ValueError):
                return _checked(msgspec.json.decode(call.arguments))
    return None


def recorded_intent(steps: Sequence[Step], earlier: Intent | None) -> Intent:
    """For an attempt that could not be asked: the latest of what it did, and nothing made up."""
    earlier = earlier or Intent()
    planned = [step for step in earlier.next if step != prompts.INTENT_MISSING]
    return Intent(
        done=[
            *_latest(earlier.done, MAX_INTENT_CHARACTERS),
            *_latest([*_record(steps)], _RECORD_CHARACTERS),
        ],
        not_verified=[*earlier.verified, *earlier.not_verified],
        next=[prompts.INTENT_MISSING, *planned],
        open_asks=earlier.open_asks,
        decisions=earlier.decisions,
    )


def footprints(steps: Sequence[Step]) -> frozenset[str]:
    """An attempt that leaves none but those of its predecessors has got nowhere."""
    return frozenset(
        digest(call.name, call.arguments, result.text)[:12]
        for call, result in _exchanges(steps)
        if call.name != HANDOFF_TOOL.spec.name and not result.is_error
    )


def _exchanges(steps: Sequence[Step]) -> Iterator[tuple[ToolCall, ToolMessage]]:
    waiting: list[ToolCall] = []
    for message in flatten(steps):
        if isinstance(message, AssistantMessage):
            waiting = list(message.calls)
        elif isinstance(message, ToolMessage) and waiting:
            yield waiting.pop(0), message


def _record(steps: Sequence[Step]) -> Iterator[str]:
    for message in flatten(steps):
        match message:
            case AssistantMessage():
                if message.text.strip():
                    yield f"Said: {_excerpt(message.text)}"
                yield from (f"Called {c.name}: {_excerpt(c.arguments)}" for c in message.calls)
            case ToolMessage():
                verb = "failed" if message.is_error else "returned"
                yield f"{message.name} {verb}: {_excerpt(message.text)}"
            case UserMessage() if message.text != prompts.HAND_OFF:
                yield f"Was told: {_excerpt(message.text, 2_000)}"


def _excerpt(text: str, characters: int = 300) -> str:
    return text if len(text) <= characters else f"{text[:characters]}…"


def _latest(lines: list[str], characters: int) -> list[str]:
    sizes = accumulate(map(len, reversed(lines)))
    return lines[len(lines) - sum(size <= characters for size in sizes) :]


def _checked(given: Json) -> Intent:
    lists = {key: [v] if isinstance(v, str) else v for key, v in given.items() if v}
    try:
        intent = msgspec.convert(lists, Intent)
    except msgspec.ValidationError as error:
        raise ToolError(f"handoff: {error}. Give lists of strings.", "invalid_arguments") from None
    if unknown := given.keys() - set(LISTS):
        problem = f"there is no {min(unknown)}. It takes {', '.join(LISTS)}"
    elif not intent.next:
        problem = "next needs at least one step"
    elif len(to_json(intent)) > MAX_INTENT_CHARACTERS:
        problem = f"it is over {MAX_INTENT_CHARACTERS:,} characters. Be brief"
    else:
        return intent
    raise ToolError(f"handoff: {problem}.", "invalid_arguments")


async def _hand_off(given: dict[str, Json], _: ToolContext) -> ToolResult:
    _checked(given)  # the transcript keeps it
    return ToolResult(prompts.ACCEPTED)


_SCHEMA = {
    "type": "object",
    "properties": {name: {"type": "array", "items": {"type": "string"}} for name in LISTS},
    "required": ["done", "next"],
}
HANDOFF_TOOL = Tool(ToolSpec("handoff", prompts.HANDOFF_TOOL, _SCHEMA), Effect.READ, _hand_off)
