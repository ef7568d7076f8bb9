"""The value of `--args`."""

from pathlib import Path

import msgspec

from volery.cli.fences import unfenced
from volery.records.base import Json
from volery.records.errors import UsageError
from volery.records.tilde import expanded

MAX_FILE_BYTES = 64 << 20
_ENDINGS = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".xlsx")


def read_args(text: str) -> Json:
    """JSON, or @FILE. A table becomes an array of objects."""
    if not text.startswith("@"):
        return _decode(text, "--args", " Quote text as JSON, or name a file as @FILE.")
    path = expanded(text[1:])
    ending = path.suffix.lower()
    if ending not in _ENDINGS:
        raise UsageError(f"--args cannot read {path}: its name must end in {', '.join(_ENDINGS)}.")
    data = _read(path)
    if ending == ".json":
        return _decode(_text(data, path), str(path))
    if ending in (".jsonl", ".ndjson"):
        lines = enumerate(_text(data, path).split("\n"), 1)
        return [_decode(line, f"{path}, line {n},") for n, line in lines if line.strip()]

    from volery.cli.tables import grids, headers

    if ending == ".xlsx":
        return headers.to_objects(grids.from_workbook(data, path), path)
    return headers.to_objects(grids.from_text(_text(data, path), path), path)


def first_rows(args: Json, limit: int) -> tuple[Json, int]:
    """`args` cut to its first rows, and how many rows it had."""
    if isinstance(args, list):
        return args[:limit], len(args)
    if isinstance(args, dict):
        arrays = [key for key, value in args.items() if isinstance(value, list)]
        if len(arrays) == 1:
            rows = args[arrays[0]]
            return {**args, arrays[0]: rows[:limit]}, len(rows)
    raise UsageError(
        "--limit needs --args to hold rows: a table, an array, or an object with just one array."
    )


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise UsageError(f"{path} is over {MAX_FILE_BYTES >> 20} MiB, the limit for --args.")
    return data


def _text(data: bytes, path: Path) -> str:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(
            f'{path}, line {line}, is not UTF-8 text. Save it as UTF-8 (in Excel, "CSV UTF-8").'
        ) from None
    if "\0" in text:
        raise UsageError(f"{path} is not UTF-8 text: it holds a zero byte. Save it as UTF-8.")
    return unfenced(text)


def _decode(text: str, origin: str, advice: str = "") -> Json:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError) as error:
        cause = str(error).removeprefix("JSON is malformed: ")
        raise UsageError(f"{origin} is not valid JSON: {cause}.{advice}") from None
