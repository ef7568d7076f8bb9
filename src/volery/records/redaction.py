"""Keeps the secrets that Volery knows out of what it stores and shows."""

from collections.abc import Iterable

REDACTED = "[redacted]"
_SHORTEST_SECRET = 8


def worth_hiding(values: Iterable[str]) -> frozenset[str]:
    """A short value is a placeholder, such as "true", and hiding it would garble ordinary text."""
    return frozenset(value for value in values if len(value) >= _SHORTEST_SECRET)


def redact(text: str, secrets: Iterable[str]) -> str:
    """The longest first, as one secret may hold another."""
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, REDACTED)
    return text
