"""Text on its way to a person. Whatever a model or a script wrote must not steer the terminal."""

import re
import sys
from contextlib import suppress

import msgspec

from volery.records.base import Json
from volery.records.display import clip
from volery.records.messages import Usage

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: str) -> str:
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))


def one_line(text: str, width: int = 200) -> str:
    return clip(plain(" ".join(text[: 4 * width].split())), width)


def say(text: str) -> None:
    """On standard error, which carries all but the result."""
    with suppress(OSError):  # a terminal that is gone must not end the swarm
        print(plain(text) + "\n", end="", file=sys.stderr, flush=True)  # one write, so one piece


def print_text(text: str) -> None:
    """A pipe gets the exact text."""
    shown = plain(text) if sys.stdout.isatty() else text
    sys.stdout.buffer.write(shown.encode(errors="replace") + b"\n" * (not text.endswith("\n")))


def print_json(value: Json) -> None:
    print_text(msgspec.json.format(msgspec.json.encode(value)).decode())


def print_value(value: Json) -> None:
    (print_text if isinstance(value, str) else print_json)(value)


def print_table(rows: list[list[str]]) -> None:
    from rich.cells import cell_len, set_cell_size

    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(set_cell_size, row, widths)).rstrip() for row in rows)
    print_text("\n".join(lines))


def money(usd: float) -> str:
    return f"${usd:,.2f}" if usd >= 0.1 or not usd else f"${max(usd, 0.0001):.4f}"


def spending(usage: Usage) -> str:
    cost = "" if usage.cost_usd is None else f", {money(usage.cost_usd)}"
    return f"{usage.tokens:,} tokens{cost}"


def elapsed(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f}s"
    minutes, hours = int(seconds // 60), int(seconds // 3_600)
    return f"{hours}h {minutes % 60}m" if hours else f"{minutes}m {int(seconds % 60)}s"
