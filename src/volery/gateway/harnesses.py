"""Which accounts may pay for a task, and which harness runs it on each."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

from volery.accounts.directory import Account, provider_of
from volery.accounts.ledger import Ledger
from volery.accounts.pacing import Pacer
from volery.accounts.pool import Pool
from volery.config.agents import Roster
from volery.config.schema import Settings
from volery.gateway.accounts import Models
from volery.harnesses.clis import open_cli
from volery.harnesses.native import NativeHarness
from volery.harnesses.protocol import Harness
from volery.harnesses.remote import Pools, is_remote
from volery.host.paths import Home, SwarmFolder
from volery.records.children import Task
from volery.records.errors import UsageError
from volery.records.events import Downloading
from volery.records.swarms import Grant
from volery.records.tilde import expanded
from volery.swarm.budget import check_price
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
        grant: Grant,
    ) -> None:
        self._settings, self._roster, self._environ = settings, roster, environ
        self._folder, self._context, self._pacers = folder, context, pacers
        self._models = Models(settings, environ, home)
        self.catalog = self._models.catalog
        names = grant.pool or ()
        self.pool = Pool(self._models.directory, names, Ledger(home, folder.owner_lock), environ)
        self._defaults = {roster.main.model, settings.agents.defaults.model, grant.model}
        needs_price = bool(roster.main.swarm.max_cost_usd)
        self.workers = Pools(
            settings.placement, environ, context, folder.path, needs_price=needs_price
        )
        self._serving, self._local = cache(self._find_accounts), cache(self._open)
        self._payer = cache(self._find_payer)

    def resolve(self, model: str | None) -> str:
        return self.catalog.default() if model is None else self._models.resolve(model)

    def accounts_for(self, task: Task) -> Sequence[Account]:
        model = task.model
        if model is None:
            model = (self._roster[task.agent_id] if task.agent_id else self._roster.main).model
            model = self._unless_overridden(model)
        return self._serving(model, task.placement)

    def harness(self, model: str, placement: str | None, account: str | None = None) -> Harness:
        if placement and is_remote(placement):
            return self.workers.harness(placement)
        return self._local(self._models.directory.harness_of(model), account)

    def is_set_up(self, model: str) -> bool:
        models = self._settings.models
        named = [*models.aliases.values(), *(agent.model for agent in self._roster if agent.model)]
        chosen = {*map(self.resolve, named), *(account.model for account in self.pool.accounts)}
        # Naming one embedded model is no leave to download any other.
        providers = {*models.providers, *map(provider_of, chosen)} - {"local"}
        return model in chosen or provider_of(model) in providers

    def pacer(self, model: str, account: str | None = None) -> Pacer:
        key = self._payer(model, account)
        return self._pacers.get(key) or self._pacers.setdefault(key, Pacer())

    async def try_out(self, model: str | None) -> str:
        accounts = self._serving(self._unless_overridden(model), None)
        return "; ".join([await self._models.try_out(account) for account in accounts])

    def report_downloads(self, hear: Callable[[Downloading], None]) -> None:
        self.catalog.on_download = hear

    def secrets(self) -> frozenset[str]:
        return self.catalog.secrets()

    async def aclose(self) -> None:
        self.pool.ledger.close()
        await self.workers.aclose()
        await self._models.aclose()

    def _unless_overridden(self, model: str | None) -> str | None:
        """In a pool, each account's model stands in for the default one."""
        return None if self.pool.accounts and model in self._defaults else model

    def _find_accounts(self, model: str | None, placement: str | None) -> Sequence[Account]:
        if model is None and self.pool.accounts:
            accounts = self.pool.accounts
        else:
            try:
                model = self.resolve(model)
            except UsageError:
                # A worker may know a model that is unknown here.
                if model is None or not is_remote(placement):
                    raise
            accounts = self.pool.serving(model)
        for account in accounts:
            harness = self.harness(account.model, placement, account.declared)
            if any(limit.usd for limit in account.limits) and not harness.priced(account.model):
                raise UsageError(
                    f"accounts.{account.name} has a limit in usd, and no price is known for "
                    f"{account.model}. Give the model a cost in the settings, or limit tokens."
                )
            check_price(account.model, harness, self._roster.main.swarm)
        return accounts

    def _find_payer(self, model: str, account: str | None) -> str:
        directory = self._models.directory
        return (directory.named(account) if account else directory.paying_for(model)).key

    def _open(self, cli: str | None, account: str | None) -> Harness:
        name = account and self._models.directory.named(account).name
        if cli is None:
            return NativeHarness(self._models.catalog_of(name).get)
        home = name and self._settings.accounts[name].home
        return open_cli(
            cli,
            context=self._context,
            environ=self._environ,
            folder=self._folder.path,
            home=expanded(home).resolve() if home else None,
        )
