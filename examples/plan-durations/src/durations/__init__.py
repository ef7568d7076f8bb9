"""Reads lengths of time, such as 90s."""

import re

SECONDS_IN = {"h": 3600, "m": 60, "s": 1}


def parse(text):
    """The number of seconds."""
    found = re.fullmatch(r"(\d+)([hms])", text)
    if not found:
        raise ValueError(f"{text!r} is not a duration")
    return int(found[1]) * SECONDS_IN[found[2]]
