"""The models and accounts of the settings, and how the accounts stand, with or without a swarm."""

import asyncio
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

from msgspec.structs import replace

from volery.accounts.directory import MAKERS, Account, Directory, provider_of
from volery.accounts.ledger import Ledger
from volery.accounts.pool import Pool
from volery.config.schema import Provider, Settings
from volery.harnesses import prompts
from volery.host.paths import Home
from volery.models.catalog import Catalog
from volery.models.protocol import ModelRequest
from volery.records.capacity import Standing
from volery.records.errors import UsageError
from volery.records.messages import UserMessage

_TRIAL_SECONDS = 30


class Models:
    def __init__(self, settings: Settings, environ: Mapping[str, str], home: Home) -> None:
        self._settings, self._environ, self._home = settings, environ, home
        variables = (account.api_key_env or "" for account in settings.accounts.values())
        self._keys = [environ.get(variable, "") for variable in variables]
        self.catalog = Catalog(settings.models, environ, home.cache, self._keys)
        self.directory = Directory(settings, environ, self.resolve)
        self._with_own_keys: list[Catalog] = []

    def resolve(self, name: str) -> str:
        name = self.catalog.unalias(name)
        if not (cli := self.directory.harness_of(name)):
            return self.catalog.resolve(name)
        if not (model_id := name.partition("/")[2]) or not name.isprintable():
            raise UsageError(f"Name a model as {cli}/ID, or leave the choice to it: {cli}/default.")
        return f"{cli}/{model_id}"

    def catalog_of(self, account: str | None) -> Catalog:
        """An account with a key of its own never falls back on the provider's."""
        if not account or not (variable := self._settings.accounts[account].api_key_env):
            return self.catalog
        name, models = provider_of(self.directory.named(account).model), self._settings.models
        provider = models.providers.get(name, Provider())
        keyed = {name: replace(provider, api_key=None, api_key_env=variable)}
        models = replace(models, providers=models.providers | keyed)
        catalog = Catalog(models, self._environ, self._home.cache, self.catalog.secrets())
        self._with_own_keys.append(catalog)
        return catalog

    async def try_out(self, account: Account) -> str:
        name = account.model
        if account.harness:
            if not shutil.which(account.harness, path=self._environ.get("PATH")):
                raise UsageError(f"{name}: the program {account.harness} is not on PATH.")
            return f"{name} is installed"
        if self.catalog.is_embedded(provider_of(name)):
            return f"{name} is embedded"
        model = self.catalog_of(account.declared).get(name)
        try:
            async with asyncio.timeout(_TRIAL_SECONDS):
                await model.complete(ModelRequest("", [UserMessage(prompts.PROBE)]), lambda _: None)
        except TimeoutError:
            raise UsageError(f"{name} did not answer within {_TRIAL_SECONDS} s.") from None
        return f"{name} answers{'' if model.priced else ', no price is known'}"

    async def aclose(self) -> None:
        for catalog in (self.catalog, *self._with_own_keys):
            await catalog.aclose()


@contextmanager
def open_pool(
    settings: Settings, environ: Mapping[str, str], home: Home, names: Sequence[str] | None = None
) -> Iterator[Pool]:
    """For looking and leasing from outside a swarm. By default it has every declared account."""
    directory = Models(settings, environ, home).directory
    names = [directory.named(name).name for name in names or directory.names]
    with closing(Ledger(home)) as ledger:
        yield Pool(directory, names, ledger, environ)


def standings(settings: Settings, environ: Mapping[str, str], home: Home) -> list[Standing]:
    """Of every declared account, and of each CLI's own login once a swarm has used it."""
    with open_pool(settings, environ, home) as pool:
        accounts = list(pool.accounts)
        declared = {account.key for account in accounts}
        for cli in MAKERS if pool.ledger.exists() else ():
            login = pool.directory.paying_for(f"{cli}/default")
            tally = pool.ledger.tally(login.key)
            if login.key not in declared and (tally.meters or tally.reading):
                accounts.append(login)
        return [pool.standing(account) for account in accounts]
