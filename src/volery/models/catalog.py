"""From a name to a model."""

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from volery.config.schema import ModelEntry, Models, Provider
from volery.host.network import split_login
from volery.models.prices import Terms
from volery.models.protocol import Model
from volery.models.providers import PRESETS, PRICED, endpoint_of
from volery.records.errors import UsageError
from volery.records.events import Downloading
from volery.records.redaction import worth_hiding
from volery.records.suggest import closest

if TYPE_CHECKING:
    from volery.models.connections import Connections

DEFAULT_MODEL = "local/Qwen/Qwen3-1.7B"
WAYS = """\
Name a model as provider/id, with --model or with agents.defaults.model in the settings:
  openai/ID, anthropic/ID, google/ID, openrouter/ID   hosted; the key is in the usual variable
  ollama/ID                                           Ollama on this machine
  local/HUB_ID_OR_FOLDER                              embedded; needs the extra volery[local]
  NAME/ID                                             your own server, under models.providers
  bedrock/ID, groq/ID, mistral/ID and more            needs the extra volery[providers]"""
SECRET_VARIABLE = re.compile(r"_API_KEY$|^HF_TOKEN$|^AWS_\w*(SECRET|TOKEN)")


class Catalog:
    def __init__(
        self,
        settings: Models,
        environ: Mapping[str, str],
        cache_dir: Path,
        other_keys: Iterable[str] = (),
    ) -> None:
        self.on_download: Callable[[Downloading], None] = lambda _: None
        self._other_keys = list(other_keys)
        self._aliases = settings.aliases
        self._providers = {name: Provider() for name in (*PRESETS, "local")} | settings.providers
        self._environ = environ
        self._cache_dir = cache_dir
        self._endpoints = {
            name: endpoint_of(name, provider, environ) for name, provider in self._providers.items()
        }
        self._resolved: dict[str, str] = {}
        self._models: dict[str, Model] = {}
        self._connections: Connections | None = None
        self._closers: list[Callable[[], Awaitable[None]]] = []

    def resolve(self, name: str) -> str:
        """The `provider/id` that a name or alias stands for. The provider is its account."""
        if name not in self._resolved:
            self._resolved[name] = self._canonical(self.unalias(name))
        return self._resolved[name]

    def get(self, name: str) -> Model:
        name = self.resolve(name)
        if name not in self._models:
            self._models[name] = self._open(*name.split("/", 1))
        return self._models[name]

    def default(self) -> str:
        """Never a paid model, whatever keys are in the environment."""
        if find_spec("mistralrs") is None:
            raise UsageError(f"No model is named. {WAYS}")
        return DEFAULT_MODEL

    def secrets(self) -> frozenset[str]:
        values = [value for name, value in self._environ.items() if SECRET_VARIABLE.search(name)]
        values += self._other_keys
        for name, value in self._environ.items():
            if name.lower().endswith("_proxy"):
                password = split_login(value.strip())[1].partition(":")[2]
                values += password, unquote(password)
        for endpoint in self._endpoints.values():
            values.append(endpoint.key or "")
            for value in endpoint.headers.values():
                values += value, re.sub(r"(?i)^(bearer|basic) ", "", value)
        return worth_hiding(map(str.strip, values))

    async def aclose(self) -> None:
        if self._connections:
            await self._connections.aclose()
        for close in self._closers:
            await close()

    def unalias(self, name: str) -> str:
        chain = [name.strip()]
        while chain[-1] in self._aliases:
            chain.append(self._aliases[chain[-1]].strip())
            if chain[-1] in chain[:-1]:
                raise UsageError(f"models.aliases go in a circle: {' -> '.join(chain)}")
        return chain[-1]

    def _canonical(self, name: str) -> str:
        given, _, model_id = name.partition("/")
        provider = given if given in self._providers else given.lower()
        if not model_id or not name.isprintable():
            raise self._unknown(name)
        if self.is_embedded(provider):
            from volery.models.local import locate

            model_id = locate(model_id)
        elif provider in self._endpoints and self._endpoints[provider].base_url:
            # Making a client checks its settings, and opens nothing.
            self._models.setdefault(f"{provider}/{model_id}", self._open(provider, model_id))
        elif not _in_long_tail(provider):
            if provider in self._providers:
                raise UsageError(f"models.providers.{provider} needs a baseUrl")
            raise self._unknown(name)
        return f"{provider}/{model_id}"

    def _unknown(self, name: str) -> UsageError:
        provider, _, model_id = name.partition("/")
        listed = {
            f"{key}/{entry.id}": entry.id
            for key, settings in self._providers.items()
            for entry in settings.models
        }
        nearest = [full for full, bare in listed.items() if bare == name]
        if model_id:
            others = closest(provider, self._providers)
            nearest += [f"{other}/{model_id[:200]}" for other in others]
        nearest += closest(name, [*self._aliases, *listed])
        advice = f"Did you mean {nearest[0]!r}? " if nearest else ""
        if not model_id and not nearest:
            advice = "A short name needs an entry in models.aliases. "
        return UsageError(f"Unknown model {name[:200]!r}. {advice}{WAYS}")

    def _downloading(self, progress: Downloading) -> None:
        self.on_download(progress)  # looked up late: a model may be opened before it is set

    def is_embedded(self, provider: str) -> bool:
        return provider == "local" and not self._endpoints[provider].base_url

    def _open(self, provider: str, model_id: str) -> Model:
        settings = self._providers.get(provider, Provider())
        entry = next((e for e in settings.models if e.id == model_id), ModelEntry(model_id))
        endpoint = self._endpoints.get(provider) or endpoint_of(provider, settings, self._environ)
        if self.is_embedded(provider):
            from volery.models.local import LocalModel

            embedded = LocalModel(entry, self._cache_dir / "models", self._downloading)
            self._closers.append(embedded.aclose)
            return embedded
        if not endpoint.base_url:
            from volery.models.long_tail import LongTailModel

            other = LongTailModel(provider, entry, endpoint, self.secrets())
            self._closers.append(other.aclose)
            return other

        from volery.models.connections import Connections
        from volery.models.remote import RemoteModel

        self._connections = self._connections or Connections(self._environ)
        terms = Terms(entry, provider if provider in PRICED else None)
        return RemoteModel(provider, entry, terms, endpoint, self._connections, self.secrets())


def _in_long_tail(provider: str) -> bool:
    if find_spec("pydantic_ai") is None:
        return False
    from volery.models.long_tail import knows_provider

    return knows_provider(provider)
