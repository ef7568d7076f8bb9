"""Attempts that run on a `volery worker`, with Temporal between the two machines.

The gateway queues an attempt as an activity. The worker that takes it runs an ordinary harness,
whose port reaches the gateway's through short activities on a queue of the swarm's own. So the
record never leaves the gateway, and neither side listens on a port.
"""

from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from volery.config.placement import Placement
from volery.records.errors import UsageError
from volery.tools.protocol import ToolContext

if TYPE_CHECKING:
    from volery.harnesses.remote.harness import RemoteHarness


def is_remote(placement: str | None) -> bool:
    return placement not in (None, "local")


def require_temporal() -> None:
    if find_spec("temporalio") is None:
        raise UsageError("Remote workers need the extra volery[temporal].")


class Pools:
    """One swarm's harness for each profile. `folder` is private to the swarm."""

    def __init__(
        self,
        settings: Placement,
        environ: Mapping[str, str],
        context: ToolContext,
        folder: Path,
        *,
        needs_price: bool = False,
    ) -> None:
        self._settings, self._environ, self._supervisor = settings, environ, context.supervisor
        self._folder, self._needs_price = folder, needs_price
        self._open: dict[str, RemoteHarness] = {}

    def harness(self, placement: str) -> "RemoteHarness":
        kind, _, name = placement.partition(":")
        if kind != "cloud":
            raise UsageError(f'A placement is "local" or "cloud:PROFILE", not "{placement}".')
        if name not in self._open:
            profile = self._settings.profile(name)
            require_temporal()
            from volery.harnesses.remote.harness import RemoteHarness
            from volery.harnesses.remote.server import Server

            server, file = Server(name, profile, self._environ), self._queue_file(name)
            self._open[name] = RemoteHarness(server, self._supervisor, file, self._needs_price)
        return self._open[name]

    async def call_off(self) -> None:
        """For stopping a swarm whose owner died. Workers that are not told give up in time."""
        for name in self._settings.profiles:
            if self._queue_file(name).exists():
                with suppress(UsageError):
                    await self.harness(f"cloud:{name}").call_off()

    async def aclose(self) -> None:
        for harness in self._open.values():
            await harness.aclose()

    def _queue_file(self, name: str) -> Path:
        return self._folder / f"{quote(name, safe='')}.queue"
