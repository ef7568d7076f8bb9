"""Values and rows, as JSON, JSON Lines or CSV."""

import csv
import io
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, TextIO

import msgspec

from volery.records.atomic import write_atomically
from volery.records.base import Json, to_json
from volery.records.errors import UsageError

_ENDINGS = (".json", ".jsonl", ".ndjson", ".csv")
# A spreadsheet may skip leading space, and some read the full-width signs as well.
_FORMULA = r"""[\s\0\ufeff"]*+[-=+@\uff0b\uff0d\uff1d\uff20]"""
_STARTS_FORMULA = re.compile(rf"[\t\r]|{_FORMULA}")
# Where the list separator is a semicolon, a spreadsheet starts a new cell there, quoted or not.
_SPLITS_INTO_FORMULA = re.compile(rf";(?={_FORMULA})")
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?([eE][-+]?\d+)?", re.ASCII)


def check_out(path: Path) -> None:
    """Refuse now what `write_value` could not write once the work is paid for."""
    target = path.resolve()
    if path.suffix.lower() not in _ENDINGS:
        cause = f"its name must end in {', '.join(_ENDINGS)}"
    elif not target.parent.is_dir():
        cause = f"there is no folder {target.parent}"
    elif target.exists() and not target.is_file():
        cause = "it is not a regular file"
    elif not all(os.access(place, os.W_OK) for place in (target.parent, target) if place.exists()):
        cause = "permission is denied"
    else:
        return
    raise UsageError(f"--out cannot write {path}: {cause}.")


def write_value(value: Json, path: Path) -> None:
    """In the format that the ending names. An array gives a row for each item."""
    check_out(path)
    ending = path.suffix.lower()
    rows = value if isinstance(value, list) else [value]
    text = io.StringIO()
    if ending == ".json":
        text.write(msgspec.json.format(to_json(value)) + "\n")
    elif ending == ".csv":
        text.write("\ufeff")  # without it, Excel reads the file in a legacy encoding
        write_rows(map(_as_object, rows), text, "csv")
    else:
        write_rows(rows, text, "jsonl")
    try:
        write_atomically(path, text.getvalue().encode(), new_mode=0o666)
    except OSError as error:
        raise UsageError(f"--out cannot write {path}: {error.strerror}.") from None


def write_rows(
    rows: Iterable[dict[str, Json]], stream: TextIO, format: Literal["jsonl", "csv"]
) -> None:
    """A CSV has a column for every key of any row, and holds nested values as JSON."""
    if format == "jsonl":
        stream.writelines(to_json(row) + "\n" for row in rows)
        return
    rows = list(rows)
    if columns := list(dict.fromkeys(key for row in rows for key in row)):
        writer = csv.writer(stream)
        writer.writerow(map(_cell, columns))
        writer.writerows([_cell(row.get(key)) for key in columns] for row in rows)


def _as_object(row: Json) -> dict[str, Json]:
    return row if isinstance(row, dict) else {"value": row}


def _cell(value: Json) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else to_json(value)
    if _NUMBER.fullmatch(text):
        return text
    text = _SPLITS_INTO_FORMULA.sub(";'", text)
    return "'" + text if _STARTS_FORMULA.match(text) else text
