"""Which harness runs which model."""

from collections.abc import Mapping

from volery.accounts.pacing import Pacer
from volery.config.agents import Roster
from volery.config.schema import Settings
from volery.harnesses.native import NativeHarness
from volery.harnesses.protocol import Harness
from volery.host.paths import Home, SwarmFolder
from volery.models.catalog import Catalog
from volery.records.errors import UsageError
from volery.tools.protocol import ToolContext


class Harnesses:
    def __init__(
        self,
        settings: Settings,
        roster: Roster,
        environ: Mapping[str, str],
        home: Home,
        folder: SwarmFolder,
        context: ToolContext,
        pacers: dict[str, Pacer],
    ) -> None:
        self._settings, self._roster, self._environ = settings, roster, environ
        self._folder, self._context, self._pacers = folder, context, pacers
        self.catalog = Catalog(settings.models, environ, home.cache)
        self._native = NativeHarness(self.catalog.get)

    def resolve(self, model: str | None) -> str:
        return self.catalog.default() if model is None else self.catalog.resolve(model)

    def harness(self, model: str, placement: str | None) -> Harness:
        if placement not in (None, "local"):
            raise UsageError(f'There is no placement "{placement}".')
        return self._native

    def is_set_up(self, model: str) -> bool:
        models = self._settings.models
        named = [*models.aliases.values(), *(agent.model for agent in self._roster if agent.model)]
        chosen = {self.resolve(name) for name in named}
        # Naming one embedded model is no leave to download any other.
        providers = {*models.providers, *map(_provider, chosen)} - {"local"}
        return model in chosen or _provider(model) in providers

    def pacer(self, model: str) -> Pacer:
        account = _provider(model)
        return self._pacers.get(account) or self._pacers.setdefault(account, Pacer())

    async def aclose(self) -> None:
        await self.catalog.aclose()


def _provider(model: str) -> str:
    return model.partition("/")[0]
