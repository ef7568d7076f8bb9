"""The files of an embedded model.

They stay in Hugging Face's own cache, which other programs share. `folder` is a link to them that
is made once a download is whole, so a model that has been used needs no network.
"""

import io
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import msgspec

from volery.records.errors import Fault, ModelError

TEMPLATES = ("chat_template.jinja", "tokenizer_config.json")
WANTED = ["*.json", "*.jinja", "*.safetensors"]


class _Progress:
    """Stands in for the library's bars, which would fight with the swarm's own view."""

    def __init__(self, report: Callable[[int, int], None] = lambda *_: None) -> None:
        self._report, self._reported_at, self._total = report, 0.0, 0

    def bar_class(self) -> Any:
        from huggingface_hub.utils.tqdm import tqdm

        hear = self._hear

        class Bar(tqdm):
            def __init__(self, *args: Any, **options: Any) -> None:
                options |= {"file": io.StringIO(), "disable": False}
                super().__init__(*args, **options)  # type: ignore[no-untyped-call]

            def display(self, *_: Any, **__: Any) -> None:
                if self.desc.startswith("Reconstruct"):  # the bytes that are on disk
                    hear(int(self.n), int(self.total or 0))

        return Bar

    def finish(self) -> None:
        if self._reported_at:
            self._report(self._total, self._total)

    def _hear(self, done: int, total: int) -> None:
        self._total = total  # it grows as files begin
        if done < total and time.monotonic() - self._reported_at >= 1:
            self._reported_at = time.monotonic()
            self._report(done, total)


def download(model_id: str, folder: Path, report: Callable[[int, int], None]) -> None:
    """`report` hears of the bytes that are done, and of their total."""
    if (folder / "config.json").exists():
        return
    from huggingface_hub import errors, snapshot_download

    progress = _Progress(report)
    try:
        files = snapshot_download(
            model_id,
            allow_patterns=WANTED,
            ignore_patterns=["*/*"],
            tqdm_class=progress.bar_class(),
        )
    except errors.GatedRepoError:
        message = "this model is gated. Accept its terms on Hugging Face, and set HF_TOKEN."
        raise ModelError(message, Fault.CREDENTIALS) from None
    except Exception as error:
        cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
        # The hub answers 401 for a model that does not exist, and its mirrors 404.
        if isinstance(cause, errors.HfHubHTTPError) and cause.response.status_code in (401, 404):
            message = "Hugging Face has no such model. A private one needs HF_TOKEN."
            raise ModelError(message, Fault.UNKNOWN_MODEL) from None
        raise ModelError(f"the download failed: {cause or error}", Fault.UNAVAILABLE) from None
    progress.finish()
    if not any(Path(files).glob("*.safetensors")):
        raise ModelError("it has no safetensors weights", Fault.UNKNOWN_MODEL)
    folder.parent.mkdir(parents=True, exist_ok=True)
    link = folder.with_name(uuid4().hex)
    link.symlink_to(files)
    link.replace(folder)


def template_takes_tools(model_id: str, folder: Path) -> bool:
    """Before the first download this blocks to fetch the template, which is a small file."""
    if not folder.exists():
        from huggingface_hub import hf_hub_download

        for name in TEMPLATES:
            with suppress(Exception):  # The download proper will say what is wrong.
                folder = Path(
                    hf_hub_download(model_id, name, tqdm_class=_Progress().bar_class())
                ).parent
                break
    with suppress(OSError):
        return _uses_tools((folder / TEMPLATES[0]).read_text("utf-8", "replace"))
    return _uses_tools(str(_read(folder / TEMPLATES[1]).get("chat_template")))


def context_window(folder: Path) -> int | None:
    window = _read(folder / "config.json").get("max_position_embeddings")
    return window if isinstance(window, int) else None


def _uses_tools(template: str) -> bool:
    return re.search(r"\{[%{][^}]*\btools\b", template) is not None


def _read(file: Path) -> dict[str, object]:
    try:
        return msgspec.json.decode(file.read_bytes(), type=dict)
    except (OSError, msgspec.DecodeError):
        return {}
