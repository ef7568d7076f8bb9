"""The secret that every caller of the API must show."""

import os
import re
import secrets
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from volery.records.errors import UsageError

_FITS_A_HEADER = re.compile(r"[!-~]+")


def find_token(environ: Mapping[str, str], file: Path) -> str:
    """A generated one is kept in `file`, so that an open page outlasts a restart."""
    token, source = environ.get("VOLERY_TOKEN", "").strip(), "VOLERY_TOKEN"
    if not token:
        with tempfile.NamedTemporaryFile("w", dir=file.parent) as draft:
            print(secrets.token_urlsafe(32), file=draft, flush=True)
            os.fsync(draft.fileno())
            with suppress(FileExistsError):  # of two servers that start together, one wins
                file.hardlink_to(draft.name)
        token, source = file.read_text("utf-8-sig", "replace").strip(), str(file)
    if not _FITS_A_HEADER.fullmatch(token):
        raise UsageError(f"{source} must hold one word of ASCII letters, digits and punctuation.")
    return token
