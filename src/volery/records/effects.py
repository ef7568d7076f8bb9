"""A tool call that must not run twice, or whose result was dear."""

from volery.records.base import Json, Record

TIMER = "(timer)"
"""In place of a tool's name, on the record of a script's timer."""


class ToolOutcome(Record):
    value: Json = None
    text: str | None = None
    """What a model is shown, where that is not the value. For an error, its message."""
    error_code: str | None = None
    files: dict[str, str] = {}


class EffectRecord(Record):
    key: str
    tool: str
    started_at: float
    ended_at: float | None = None
    outcome: ToolOutcome | None = None
    """None while it runs, and for good if it was cut short."""
    fingerprint: str | None = None
    """Set where a script made the call, so that `--reuse` can match it."""
    matched: str | None = None
    """The key of the reused swarm's effect that answered the same call."""
