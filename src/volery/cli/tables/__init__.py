"""Tables in and out: `--args @FILE`, `--limit`, `--out` and `export`."""

from volery.cli.tables.reading import first_rows, read_args
from volery.cli.tables.writing import check_out, write_rows, write_value

__all__ = ["check_out", "first_rows", "read_args", "write_rows", "write_value"]
