"""A child's attempts, as the one story that a person is told."""

from collections.abc import Iterator

from volery.harnesses import prompts
from volery.records.base import Record
from volery.records.children import Attempt, Child, Step
from volery.records.handoffs import Intent, Reason
from volery.store.reading import SwarmReader

_CAUSES = {
    Reason.CAPACITY_CRITICAL: "its account was nearly spent",
    Reason.CAPACITY_LOW: "its account was low",
    Reason.CONTEXT_PRESSURE: "its context was filling up",
    Reason.USAGE_LIMIT: "its account hit a usage limit",
    Reason.LEAD_HANDOVER: "the lead changed hands",
}


class Parting(Record):
    reason: Reason
    summary: str
    packet: str
    intent: Intent
    intent_missing: bool
    refusals: list[str]
    accepted_by: str | None


class Chapter(Record):
    number: int
    model: str
    account: str
    started_at: float
    steps: list[Step]
    handoff: Parting | None


def story_of(reader: SwarmReader, child: Child) -> Iterator[Chapter]:
    """Without the digests of files and calls, which stay in the store."""
    for attempt in reader.attempts(child.number):
        steps = reader.steps(child.number, attempt.number)
        facts = (attempt.number, attempt.model, attempt.account, attempt.started_at)
        yield Chapter(*facts, steps, _parting(attempt))


def _parting(attempt: Attempt) -> Parting | None:
    handoff = attempt.handoff
    if not handoff or not handoff.packet or not handoff.intent:
        return None
    is_missing = prompts.INTENT_MISSING in handoff.intent.next
    summary = f"Handed off, as {_CAUSES[handoff.reason]}."
    if is_missing:
        summary += " It left no word, so Volery wrote the packet from the record."
    if not handoff.accepted_by:
        summary += " The packet waits for a successor."
    return Parting(
        *(handoff.reason, summary, handoff.packet, handoff.intent),
        *(is_missing, handoff.refusals, handoff.accepted_by),
    )
