"""Change the settings file with a JSON merge patch (RFC 7396), and leave the rest as written."""

import re
import threading
from pathlib import Path

import msgspec

from volery.config.checking import check_settings, respell
from volery.config.document import Span, read_document
from volery.config.loading import read_settings_text
from volery.config.redaction import HIDDEN
from volery.config.schema import Settings
from volery.records.atomic import write_atomically
from volery.records.base import Json, to_json
from volery.records.errors import UsageError

_SWITCHES = ("swarm", "codeMode")
_LINE_END = re.compile("[\r\n\u2028\u2029]")
_ONE_AT_A_TIME = threading.Lock()


def patch_settings(path: Path, patch: Json) -> Settings:
    """Nothing is written unless the result is valid."""
    if not isinstance(patch, dict):
        raise UsageError("A patch of the settings must be a JSON object.")
    if HIDDEN in to_json(patch):
        raise UsageError(f'The patch holds "{HIDDEN}". Leave out what should stay as it is.')
    with _ONE_AT_A_TIME:
        text = read_settings_text(path) or ""
        bom, text = ("\ufeff", text[1:]) if text.startswith("\ufeff") else ("", text)
        old = respell(read_document(text, str(path))[0], str(path))
        new = _merge(old, respell(patch, "The patch"))
        settings = check_settings(new, f"{path}, once patched")
        if not _same(old, new):
            edited = _edit_document(text, old, new, str(path))
            try:
                write_atomically(path, (bom + edited).encode())
            except OSError as error:
                raise UsageError(f"Cannot write {path}: {error.strerror}.") from None
    return settings


def _merge(old: Json, patch: Json, place: tuple[str, ...] = ()) -> Json:
    if place[-2:] in [("tools", switch) for switch in _SWITCHES]:
        # A boolean is short for {enabled}, so neither form may wipe out what the other holds.
        if isinstance(old, bool) and isinstance(patch, dict):
            old = {"enabled": old}
        elif isinstance(old, dict) and isinstance(patch, bool):
            patch = {"enabled": patch}
    if not isinstance(patch, dict):
        return patch
    merged = dict(old) if isinstance(old, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _merge(merged.get(key), value, (*place, key))
    return merged


def _edit_document(text: str, old: Json, new: Json, origin: str) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    _, span = read_document(text, origin)
    if span is None:
        fresh = msgspec.json.format(to_json(new)) + "\n"
        return (text + newline if text.strip() else "") + fresh.replace("\n", newline)
    text = _edit(text, span, old, new)
    # Added keys take a second pass, as where they go depends on what was removed.
    kept, span = read_document(text, origin)
    assert span
    return _add(text, span, respell(kept, origin), new, newline)


def _edit(text: str, span: Span, old: Json, new: Json) -> str:
    """Replace and remove, from the end backwards so that earlier spans stay true."""
    if _same(old, new):
        return text
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return text[: span.start] + _inline(new) + text[span.end :]
    # Plain JSON must stay plain JSON, so leave no comma dangling where there was none.
    must_end_bare = bool(span.members) and span.members[-1].comma is None
    for key, member in reversed(list(zip(old, span.members, strict=True))):
        if key not in new:
            text = _remove(text, member)
            continue
        if must_end_bare and member.comma is not None:
            text = text[: member.comma] + text[member.comma + 1 :]
        must_end_bare = False
        text = _edit(text, member, old[key], new[key])
    return text


def _remove(text: str, member: Span) -> str:
    before, after = text[: member.lead], text[member.end :]
    if member.comma is not None:
        after = text[member.end : member.comma] + text[member.comma + 1 :]
    if before.rstrip(" \t").endswith("\n") and (rest := re.match(r"[ \t]*\r?\n", after)):
        return before.rstrip(" \t") + after[rest.end() :]
    return before + after.lstrip(" \t")


def _add(text: str, span: Span, old: Json, new: Json, newline: str) -> str:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return text
    if added := [f"{to_json(key)}: {_inline(new[key])}" for key in new if key not in old]:
        text = _append(text, span, added, newline)
    for key, member in reversed(list(zip(old, span.members, strict=True))):
        text = _add(text, member, old[key], new[key], newline)
    return text


def _append(text: str, span: Span, members: list[str], newline: str) -> str:
    if not span.members:
        return text[: span.start + 1] + ", ".join(members) + text[span.start + 1 :]
    last = span.members[-1]
    indent = text[text.rfind("\n", 0, last.lead) + 1 : last.lead]
    # After any comment on the last member, but never inside one.
    at = len(text[: span.end - 1].rstrip())
    own_line = not indent.strip() or _LINE_END.search(text, at, span.end)
    gap = newline + indent[: len(indent) - len(indent.lstrip())] if own_line else " "
    block = ",".join(gap + member for member in members)
    if last.comma is not None:
        return f"{text[:at]}{block},{text[at:]}"
    return f"{text[: last.end]},{text[last.end : at]}{block}{text[at:]}"


def _inline(value: Json) -> str:
    return msgspec.json.format(to_json(value), indent=0)


def _same(old: Json, new: Json) -> bool:
    """Unlike ==, this tells true from 1."""
    return to_json(old) == to_json(new)
