"""The accounts that the settings declare, and those that a provider or a login implies."""

from collections.abc import Callable, Mapping

import msgspec

from volery.config import accounts as config
from volery.config.schema import Settings
from volery.records.errors import UsageError
from volery.records.suggest import nearest
from volery.records.tilde import expanded

MAKERS = {"claude": "anthropic", "codex": "openai"}
_HOME_VARIABLES = {"claude": "CLAUDE_CONFIG_DIR", "codex": "CODEX_HOME"}


class Account(msgspec.Struct, frozen=True):
    name: str
    vendor: str
    model: str
    """As `provider/id`."""
    key: str
    """What all processes know it by. Two names for one CLI home are one account."""
    harness: str | None = None
    declared: str | None = None
    """Its name in the settings, if it is there."""
    limits: tuple[config.Limit, ...] = ()

    @property
    def is_tracked(self) -> bool:
        """Nothing is kept of a bare provider, which has neither limits nor readings."""
        return bool(self.declared or self.harness)

    @property
    def has_one_writer(self) -> bool:
        return self.harness == "codex"


class Directory:
    def __init__(
        self, settings: Settings, environ: Mapping[str, str], resolve: Callable[[str], str]
    ) -> None:
        """`resolve` turns a model's name into `provider/id`."""
        self._settings, self._environ, self._resolve = settings, environ, resolve
        self.names = list(settings.accounts)

    def named(self, name: str) -> Account:
        """Raises UsageError if it is not declared, or is declared wrongly."""
        spellings = {known.casefold(): known for known in self.names}
        known = name if name in self.names else spellings.get(name.removeprefix("@").casefold())
        if known is None:
            declared = ", ".join(self.names) or "none"
            hint = nearest(name, self.names) or f' The settings declare {declared} in "accounts".'
            raise UsageError(f'There is no account "{name}".{hint}')
        try:
            return self._declared(known, self._settings.accounts[known])
        except UsageError as error:
            raise UsageError(f"accounts.{known}: {error}") from None

    def paying_for(self, model: str) -> Account:
        """Outside a pool: the provider's own key or the CLI's own login, declared or not."""
        for name, entry in self._settings.accounts.items():
            if not (entry.api_key_env or entry.home) and self.named(name).model == model:
                return self.named(name)
        return self._account(provider_of(model), model, None, config.Account())

    def harness_of(self, model: str) -> str | None:
        provider = provider_of(model).lower()
        is_cli = provider in MAKERS and provider not in self._settings.models.providers
        return provider if is_cli else None

    def _declared(self, name: str, entry: config.Account) -> Account:
        if entry.harness:
            model_id = (entry.model or "default").removeprefix(f"{entry.harness}/")
            model = f"{entry.harness}/{model_id}"
        elif entry.model:
            model = self._resolve(entry.model)
        else:
            raise UsageError('it needs a "model" or a "harness".')
        harness = self.harness_of(model)
        if entry.harness and not harness:
            raise UsageError(f"models.providers.{entry.harness} hides that harness.")
        if entry.home and not harness:
            raise UsageError('"home" needs a "harness".')
        if entry.api_key_env and harness:
            raise UsageError('a harness uses the login in its "home", and takes no "apiKeyEnv".')
        if not all(limit.tokens or limit.usd for limit in entry.limits):
            raise UsageError('each limit needs "tokens" or "usd".')
        return self._account(name, model, name, entry)

    def _account(
        self, name: str, model: str, declared: str | None, entry: config.Account
    ) -> Account:
        harness, limits = self.harness_of(model), tuple(entry.limits)
        if not harness:
            key = f"@{name}" if declared else name
            return Account(name, provider_of(model), model, key, None, declared, limits)
        home = entry.home or self._environ.get(_HOME_VARIABLES[harness]) or f"~/.{harness}"
        key = f"{harness}:{expanded(home).resolve()}"
        return Account(name, MAKERS[harness], model, key, harness, declared, limits)


def provider_of(model: str) -> str:
    return model.partition("/")[0]
