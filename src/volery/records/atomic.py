"""Replace a file so that a crash or a race leaves either the old one or the new one."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path


def write_atomically(path: Path, data: bytes, *, new_mode: int = 0o600) -> None:
    """A symlink is followed, and a file that exists keeps its mode."""
    target = path.resolve()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".volery-") as folder:
        draft = Path(folder, "draft")
        draft.touch(new_mode)
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        draft.replace(target)
