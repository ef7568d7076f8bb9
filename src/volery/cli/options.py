"""The flags that several commands share."""

import math
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any

import click

from volery.records.swarms import Grant

_SECONDS_IN = {"s": 1, "m": 60, "h": 3_600, "d": 86_400}
_MAX_INPUT_BYTES = 64 << 20
"""Enough for the longest prompt, at four bytes a character."""
COUNT = click.IntRange(min=1)
COUNT.name = "whole number"


def words(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))


def dollars(text: str) -> float:
    with suppress(ValueError):
        if 0 < (amount := float(text.removeprefix("$"))) < math.inf:
            return amount
    raise ValueError(f"{text} is not an amount above 0, such as 2.50.")


def duration(text: str) -> float:
    """In seconds."""
    if text == "0":
        return 0
    if found := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *([smhd])", text.lower()):
        return float(found[1]) * _SECONDS_IN[found[2]]
    raise ValueError(f"{text} is not a duration such as 90s, 30m, 12h or 7d.")


def text_or_input(text: str) -> str:
    """`-` stands for standard input."""
    if text != "-":
        return text
    if len(data := sys.stdin.buffer.read(_MAX_INPUT_BYTES + 1)) > _MAX_INPUT_BYTES:
        raise ValueError(f"standard input is over the limit of {_MAX_INPUT_BYTES >> 20} MiB.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError("standard input is not UTF-8 text.") from None


id_option = click.option("--id", "swarm_id", metavar="ID", help="Name the swarm.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
config_option = click.option("--config", metavar="FILE", help="The settings file.")
_GRANT_OPTIONS = [
    click.option("--model", metavar="PROVIDER/ID", help="The default model."),
    click.option("--pool", type=words, metavar="A,B", help="The accounts that may pay."),
    click.option("--workspace", metavar="DIR", help="Where tools work.  [default: here]"),
    click.option("--allow", multiple=True, metavar="write,shell,network", help="Grant tools."),
    click.option("--max-concurrent", type=COUNT, metavar="N", help="Children that run at once."),
    click.option("--max-total", type=COUNT, metavar="N", help="Children in all."),
    click.option("--max-tokens", type=COUNT, metavar="N", help="Pause at this many tokens."),
    click.option("--max-cost", type=dollars, metavar="USD", help="Pause at this cost."),
    click.option(
        "--wait-for-reset",
        type=duration,
        metavar="12h",
        help="The longest sleep until a spent account resets.",
    ),
    config_option,
]


def grant_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the operator's flags, and passes them on as one `grant`."""

    @wraps(command)
    def gathered(**flags: Any) -> None:
        _check_current_folder()
        flags["allow"] = flags["allow"] or None
        granted = {name: flags.pop(name) for name in Grant.__struct_fields__ if name in flags}
        command(grant=Grant(**granted), **flags)

    decorated: Callable[..., None] = gathered
    for option in reversed(_GRANT_OPTIONS):
        decorated = option(decorated)
    return decorated


def _check_current_folder() -> None:
    try:
        str(Path.cwd()).encode()
    except FileNotFoundError:
        raise click.UsageError("The current folder no longer exists.") from None
    except UnicodeEncodeError:
        raise click.UsageError("The path of the current folder is not UTF-8 text.") from None
