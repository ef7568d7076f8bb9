"""Replace a file so that a crash or a race leaves either the old one or the new one."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path


def write_atomically(path: Path, data: bytes, *, new_mode: int = 0o600) -> None:
    """A symlink is followed, a file that exists keeps its mode, and a missing folder is made."""
    target = path.resolve()
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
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
