"""The built-in providers, and how settings and variables make an endpoint of a provider."""

from collections.abc import Mapping

import msgspec

from volery.config.schema import Api, Provider
from volery.records.errors import Fault, ModelError

STALL_SECONDS = 300.0
"""A reasoning model can be silent for minutes."""


class Preset(msgspec.Struct, frozen=True):
    base_url: str | None = None
    api: Api = "openai-completions"
    key_variables: tuple[str, ...] = ()
    url_variable: str = ""
    stall_seconds: float = STALL_SECONDS


PRESETS = {
    "openai": Preset(
        "https://api.openai.com/v1", "openai-responses", ("OPENAI_API_KEY",), "OPENAI_BASE_URL"
    ),
    "anthropic": Preset(
        "https://api.anthropic.com",
        "anthropic-messages",
        ("ANTHROPIC_API_KEY",),
        "ANTHROPIC_BASE_URL",
    ),
    "google": Preset(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    ),
    "openrouter": Preset("https://openrouter.ai/api/v1", key_variables=("OPENROUTER_API_KEY",)),
    # Ollama says nothing to a request that waits in its queue.
    "ollama": Preset("http://127.0.0.1:11434/v1", stall_seconds=1800),
}
PRICED = ("openai", "anthropic", "google", "openrouter")
"""The providers whose models are looked up in the public price list."""


class Endpoint(msgspec.Struct, frozen=True):
    base_url: str | None
    api: Api
    key: str | None
    key_source: str | None
    """The variable or setting that holds the key. None where the server needs no key."""
    headers: dict[str, str]
    stall_seconds: float

    def __repr__(self) -> str:
        return f"Endpoint({self.base_url!r})"  # the key and headers are secret

    def check_key(self, model: str) -> None:
        if self.key_source and not self.key:
            raise ModelError(f"{model}: no API key. Set {self.key_source}.", Fault.CREDENTIALS)
        if self.key and not (self.key.isascii() and self.key.isprintable()):
            message = f"{model}: {self.key_source} holds characters that no key has"
            raise ModelError(message, Fault.CREDENTIALS)


def endpoint_of(name: str, provider: Provider, environ: Mapping[str, str]) -> Endpoint:
    preset = PRESETS.get(name, Preset())
    variables = (provider.api_key_env,) if provider.api_key_env else preset.key_variables
    sources = {f"models.providers.{name}.apiKey": provider.api_key}
    sources |= {variable: environ.get(variable) for variable in variables}
    keys = {source: key.strip() for source, key in sources.items() if key and key.strip()}
    source = next(iter(keys), " or ".join(variables))
    return Endpoint(
        provider.base_url or environ.get(preset.url_variable) or preset.base_url,
        provider.api or preset.api,
        keys.get(source),
        source or None,
        provider.headers,
        provider.stall_seconds or preset.stall_seconds,
    )
