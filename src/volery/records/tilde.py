"""Paths as people type them."""

import os
from pathlib import Path


def expanded(path: str | Path) -> Path:
    """As in a shell, an unknown user's `~name` stays as it is. Path.expanduser would raise."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
