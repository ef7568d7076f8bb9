"""The settings as they may be shown: without whatever could be a secret."""

import re

import msgspec

from volery.config.schema import Settings
from volery.records.base import Json

HIDDEN = "[hidden]"

# By name, so that a section which the schema gains is covered from the start.
_SECRET_KEY = re.compile(
    r"^(headers|env|args|command)$|(key|token|secret|password|credentials?)$|webhook", re.IGNORECASE
)
_URL = re.compile(r"(?P<scheme>\b[a-z][a-z0-9+]{0,15}://)(?P<rest>\S*)", re.IGNORECASE)
_HOST_AND_PLAIN_PATH = re.compile(r"([\w.:\[\]-]+)((?:/(?:api|mcp|sse|openai|v\d\w{0,5}))*/?)")


def redacted(settings: Settings) -> Json:
    """Without keys, tokens, headers, environments and command lines, or what URLs may carry."""
    return _redact(msgspec.to_builtins(settings), secret=False)


def _redact(value: Json, *, secret: bool) -> Json:
    if isinstance(value, dict):
        return {
            key: _redact(inner, secret=secret or bool(_SECRET_KEY.search(key)))
            for key, inner in value.items()
        }
    if isinstance(value, list | tuple):
        return [_redact(item, secret=secret) for item in value]
    if isinstance(value, str):
        return HIDDEN if secret else _URL.sub(_redact_url, value)
    return value


def _redact_url(url: re.Match[str]) -> str:
    """A secret may stand in the user name, the path or the query."""
    plain = _HOST_AND_PLAIN_PATH.match(url["rest"])
    if plain and plain[0] == url["rest"]:
        return url[0]
    host = f"{plain[1]}/" if plain and "@" not in url["rest"] else ""
    return url["scheme"] + host + HIDDEN
