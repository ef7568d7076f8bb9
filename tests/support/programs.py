"""System programs that some tests need."""

import os
import shutil
from pathlib import Path

import pytest

INSTALLED_BY_SCRIPTS = Path(__file__).parents[2] / ".tools" / "bin"


def require(name):
    """The program's path. Without it the test skips, or fails in CI."""
    found = shutil.which(name, path=f"{INSTALLED_BY_SCRIPTS}{os.pathsep}{os.environ['PATH']}")
    if found is None:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"{name} is not installed")
    return found
