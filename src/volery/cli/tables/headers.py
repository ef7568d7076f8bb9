"""Find a table's header, and name each cell by it."""

from collections import Counter
from itertools import zip_longest
from pathlib import Path

from volery.cli.tables.grids import SAMPLED_ROWS, Row
from volery.records.errors import UsageError


def to_objects(rows: list[Row], path: Path) -> list[dict[str, str]]:
    if not rows:
        raise UsageError(f"{path} is empty: a table needs a header row.")
    (line, header), *body = rows[_header_index(rows, path) :]
    names = [name.strip() for name in header]
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise UsageError(f'{path}, row {line}: {count} columns are named "{name}". Rename one.')
    for number, cells in body:
        if "".join(cells[len(names) :]).strip():
            raise UsageError(
                f"{path}, row {number}, has {len(cells)} cells, but the header in row {line} has "
                f"{len(names)}. Quote a cell that holds the separator, or name the column."
            )
    used = {index for _, cells in body for index in _filled_columns(cells)}
    if any(not names[index] for index in used - {0}) and len(body) > 1 and _has_labels(body):
        raise UsageError(f"{path}: the header in row {line} seems to take two rows. Make it one.")
    for index, name in enumerate(names):
        if not name and index in used:
            names[index] = f"column{index + 1}"
            while names[index] in header:
                names[index] += "_"
    return [
        {name: cell for name, cell in zip_longest(names, cells, fillvalue="") if name}
        for _, cells in body
    ]


def _header_index(rows: list[Row], path: Path) -> int:
    """Rows of one cell above a wider table are its title."""
    sample = [_filled_columns(cells) for _, cells in rows[:SAMPLED_ROWS]]
    first = next((index for index, filled in enumerate(sample) if len(filled) > 1), 0)
    if not first:
        return 0
    wide = sum(len(cells) > 1 for _, cells in rows[first:SAMPLED_ROWS])
    stands_apart = rows[first][0] > rows[first - 1][0] + 1
    if wide * 2 <= len(sample) - first or first == len(rows) - 1:
        return 0  # one column, with a stray separator in it
    if len(sample[first]) == 2 and not stands_apart and not _has_labels(rows[first:]):
        raise UsageError(
            f"{path}: row {rows[0][0]} may be a title or a header. Put an empty row under a title. "
            "Under a header, name every column and quote each cell that holds the separator."
        )
    return first


def _has_labels(rows: list[Row]) -> bool:
    """Whether the first row has words above a column of numbers, as only a header would."""
    columns = zip(*(cells for _, cells in rows[:SAMPLED_ROWS]), strict=False)
    return any(
        top[:1].isalpha() and all(cell[:1].isdigit() for cell in below) for top, *below in columns
    )


def _filled_columns(cells: list[str]) -> list[int]:
    return [index for index, cell in enumerate(cells) if cell.strip()]
