"""Where Volery keeps things."""

import re
from collections.abc import Mapping
from pathlib import Path

import msgspec

from volery.records.errors import UsageError
from volery.records.tilde import expanded

# No dot, since a dot parts a swarm's id from the rest of a runId.
_SWARM_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


class SwarmFolder(msgspec.Struct, frozen=True):
    path: Path

    @property
    def database(self) -> Path:
        return self.path / "swarm.db"

    @property
    def owner_lock(self) -> Path:
        return self.path / "owner.lock"

    @property
    def processes_lock(self) -> Path:
        return self.path / "processes.lock"

    @property
    def socket(self) -> Path:
        return self.path / "control.sock"

    @property
    def listing(self) -> Path:
        """Its line in `volery ls`, kept while nobody owns it. It can be rebuilt."""
        return self.path / "listing.json"

    @property
    def work(self) -> Path:
        return self.path / "work"


class Home(msgspec.Struct, frozen=True):
    path: Path

    @classmethod
    def find(cls, environ: Mapping[str, str]) -> "Home":
        if not (chosen := environ.get("VOLERY_HOME")):
            import platformdirs

            chosen = platformdirs.user_state_dir("volery")
        return cls(expanded(chosen).resolve())

    @property
    def swarms(self) -> Path:
        return self.path / "swarms"

    @property
    def cache(self) -> Path:
        return self.path / "cache"

    @property
    def runtimes(self) -> Path:
        return self.path / "runtimes"

    def swarm(self, swarm_id: str) -> SwarmFolder:
        if not _SWARM_ID.fullmatch(swarm_id):
            raise UsageError(
                f"{swarm_id!r} cannot be a swarm's id: use up to 64 letters, digits, - and _."
            )
        return SwarmFolder(self.swarms / swarm_id)

    def make(self, folder: Path) -> None:
        """Make a folder of the home, and the folders between, for the owner alone."""
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            for part in reversed((folder, *folder.parents)):
                if self.path in part.parents:
                    part.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise UsageError(
                f"Cannot keep state in {self.path}: {error.strerror}. Set VOLERY_HOME."
            ) from None
