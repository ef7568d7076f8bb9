"""A handoff packet: how it is put together, and whether a successor may accept it."""

import hashlib
import re
from collections.abc import Iterable
from datetime import UTC, datetime

import msgspec
from msgspec.structs import asdict, replace

from volery.records.base import Json
from volery.records.handoffs import Author, Checkout, Handoff, Heading, Intent, Packet, Reason
from volery.records.redaction import REDACTED, redact, worth_hiding

MAX_LISTED_PATHS = 200
_TOKEN = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[^-]*(-----END [A-Z ]{0,20}PRIVATE KEY-----)?"
    r"|(?<![\w-])(sk-[\w-]{20,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}"
    r"|xox[abprs]-[\w-]{10,}|A[KS]IA[0-9A-Z]{16}\b|AIza[\w-]{35}|hf_[A-Za-z0-9]{30,}"
    r"|eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]+)"
)


def compose(
    heading: Heading, reason: Reason, intent: Intent, checkout: Checkout, author: Author
) -> Packet:
    paths = list(checkout.dirty)
    if more := paths[MAX_LISTED_PATHS:]:
        note = f"{len(more):,} more paths are uncommitted than dirty lists."
        intent = replace(intent, not_verified=[*intent.not_verified, note])
    return Packet(
        **asdict(heading),
        **asdict(intent),
        written_at=timestamp(),
        reason=reason,
        repo=checkout.repo,
        checkout=checkout.root,
        branch=checkout.branch,
        head=checkout.head,
        pushed=checkout.pushed,
        dirty=paths[:MAX_LISTED_PATHS],
        author=author,
    )


def encode(packet: Packet, secrets: Iterable[str]) -> bytes:
    clean = without_secrets(msgspec.to_builtins(packet), secrets)
    return msgspec.json.format(msgspec.json.encode(clean)) + b"\n"


def objection(
    data: bytes,
    handoff: Handoff,
    heading: Heading,
    checkout: Checkout,
    *,
    author: str,
    acceptor: str,
    secrets: Iterable[str],
) -> str | None:
    """Why the file `data` may not be accepted, given how the work and its checkout stand now."""
    if handoff.accepted_by:
        return f"{handoff.accepted_by} has accepted it already"
    if acceptor == author:
        return "its author cannot accept it"
    try:
        packet = msgspec.json.decode(data, type=Packet)
    except (ValueError, RecursionError) as error:
        return f"it cannot be read: {error}"
    fields, then = msgspec.to_builtins(packet), (handoff.checkout or Checkout()).dirty
    if without_secrets(fields, secrets) != fields:
        return "it holds a secret"
    facts = {
        "plan": (packet.plan, heading.plan),
        "contract": (packet.contract_id, heading.contract_id),
        "epoch": (packet.epoch, heading.epoch),
        "branch": (packet.branch, checkout.branch),
        "head": (packet.head, checkout.head),
    }
    for name, (written, now) in facts.items():
        if written != without_secrets(now, secrets):
            return f"it names the {name} {written}, which is now {now}"
    if changed := sorted({path for path, _ in then.items() ^ checkout.dirty.items()}):
        return f"uncommitted files have changed: {', '.join(changed[:5])}"
    return None if sha256(data) == handoff.sha256 else "it was edited"


def doubted(intent: Intent, problem: str) -> Intent:
    """What is left of an intent once its packet is refused."""
    note = f"An earlier packet was refused, as {problem}."
    return replace(intent, verified=[], not_verified=[note, *intent.verified, *intent.not_verified])


def without_secrets(value: Json, secrets: Iterable[str]) -> Json:
    """Volery's own keys, and whatever has the shape of a well-known token."""
    if isinstance(value, dict):
        return {key: without_secrets(inner, secrets) for key, inner in value.items()}
    if isinstance(value, list):
        return [without_secrets(inner, secrets) for inner in value]
    if not isinstance(value, str):
        return value
    return _TOKEN.sub(REDACTED, redact(value, worth_hiding(secrets)))


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def timestamp() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
