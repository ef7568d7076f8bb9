"""The JavaScript that a VM holds before the script is loaded."""

from pathlib import Path

_GUEST = Path(__file__).with_name("guest")
_PARTS = ("sources.js", "channel.js", "platform.js", "agents.js", "workflows.js", "main.js")


def prelude() -> bytes:
    """One closure, so that a script reaches only what the parts put on `globalThis`."""
    parts = b"".join((_GUEST / name).read_bytes() for name in _PARTS)
    return b'(() => {"use strict";\n' + parts + b"return hook;})()"


def declarations() -> str:
    """The text of agents.d.ts."""
    return (_GUEST / "agents.d.ts").read_text(encoding="utf-8")
