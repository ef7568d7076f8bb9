"""The cells of a CSV, TSV or xlsx file, as numbered rows of text."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, time
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeAlias

from volery.records.errors import UsageError

Row: TypeAlias = tuple[int, list[str]]

MAX_CELLS = 5_000_000
MAX_ROWS = 2_000_000
MAX_ROW_SEPARATORS = 1_000_000
MAX_UNPACKED_BYTES = 256 << 20
SAMPLED_ROWS = 50
_EXCELS_HINT = re.compile(r'"?sep=([^\w" \r\n])"?(?=[\r\n])', re.IGNORECASE)
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+")


def from_text(text: str, path: Path) -> list[Row]:
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    if declared := _EXCELS_HINT.match(text):
        text, delimiter = text[declared.end() :], declared[1]
    else:
        delimiter = _delimiter(text, path, "\t" if path.suffix.lower() == ".tsv" else ",")
    try:
        return _filled(_parse(text, delimiter, path), path)
    except _BadQuote:
        if delimiter != "\t":
            raise
        # Most programs that write tabs never quote, so a quotation mark there is plain text.
        return _filled(_parse(text, delimiter, path, quoting=csv.QUOTE_NONE), path)


def from_workbook(data: bytes, path: Path) -> list[Row]:
    """The first visible sheet that holds anything."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            _check_size(archive, path)
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            for about in book.sheets_metadata:
                if about.visible == SheetVisibleEnum.Visible:
                    sheet = book.get_sheet_by_name(about.name, load_merged_cells=False)
                    rows = sheet.to_python(skip_empty_area=False)
                    texts = ([_cell_text(cell) for cell in row] for row in rows)
                    if filled := _filled(enumerate(texts, 1), path):
                        return filled
    except (CalamineError, zipfile.BadZipFile) as error:
        raise UsageError(f"{path} is not an xlsx workbook, or has a password: {error}.") from None
    return []


class _BadQuote(UsageError):
    pass


def _parse(text: str, delimiter: str, path: Path, **dialect: Any) -> Iterator[Row]:
    line, separators = 1, 0

    def lines() -> Iterator[str]:
        """The reader makes a whole row before it can be counted."""
        nonlocal separators
        for part in map(itemgetter(0), _LINE.finditer(text)):
            separators += part.count(delimiter)
            if separators >= MAX_ROW_SEPARATORS:
                raise UsageError(
                    f"{path}, row {line}, has {MAX_ROW_SEPARATORS:,} or more of {delimiter!r}, "
                    "the limit."
                )
            yield part

    reader = csv.reader(lines(), delimiter=delimiter, strict=True, skipinitialspace=True, **dialect)
    try:
        for cells in islice(reader, MAX_ROWS):
            yield line, cells
            line, separators = reader.line_num + 1, 0
        if next(reader, None) is not None:
            raise UsageError(f"{path} has more than {MAX_ROWS:,} rows, the limit for a table.")
    except csv.Error:
        raise _BadQuote(
            f"{path}, row {line}: a quoted cell is not closed, or has text after its closing quote."
        ) from None


def _delimiter(text: str, path: Path, usual: str) -> str:
    """The one that gives most rows the same width. If none splits them, it is `usual`.

    csv.Sniffer is misled by a title, by prose and by decimal commas.
    """

    def fit(delimiter: str) -> tuple[bool, bool, int, int]:
        widths: list[int] = []
        is_even = False
        with suppress(_BadQuote):
            rows = (cells for _, cells in _parse(text, delimiter, path) if any(cells))
            widths.extend(map(len, islice(rows, SAMPLED_ROWS)))
            is_even = len(set(widths)) == 1 and widths[0] > 1
        width, count = max(
            Counter(n for n in widths if n > 1).items(), key=lambda item: item[::-1], default=(1, 0)
        )
        is_table = delimiter == usual or count * 2 > len(widths) or (count > 0 and widths[0] > 1)
        return is_even, is_table, count, width

    return max([usual, *",;\t|"], key=fit)


def _check_size(archive: zipfile.ZipFile, path: Path) -> None:
    """The reader fills in every cell up to the farthest one, however few are used."""
    if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise UsageError(f"{path} unpacks to over {MAX_UNPACKED_BYTES >> 20} MiB, the limit.")
    for name in archive.namelist():
        if "worksheets/" in name:
            width = height = 0
            for cell in re.finditer(rb'\br="([A-Z]{1,3})(\d{1,9})"[^>/]*>', archive.read(name)):
                column = sum((letter - 64) * 26**n for n, letter in enumerate(cell[1][::-1]))
                width, height = max(width, column), max(height, int(cell[2]))
                _check_cells(width * height, path)


def _filled(rows: Iterable[Row], path: Path) -> list[Row]:
    filled, width = [], 0
    for number, cells in rows:
        if "".join(cells).strip():
            filled.append((number, cells))
            width = max(width, len(cells))
            _check_cells(width * len(filled), path)
    return filled


def _check_cells(count: int, path: Path) -> None:
    if count > MAX_CELLS:
        raise UsageError(f"{path} spans more than {MAX_CELLS:,} cells, the limit for a table.")


def _cell_text(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return f"{cell:.0f}" if cell.is_integer() and abs(cell) < 1e17 else f"{cell:.15g}"
    return cell.isoformat() if isinstance(cell, date | time) else str(cell)
