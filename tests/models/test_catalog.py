import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from tests.support.model_client import Client
from volery.config.schema import Models
from volery.models.catalog import Catalog
from volery.records.errors import Fault, UsageError

LAB = {"baseUrl": "http://model.invalid/v1", "models": [{"id": "m"}]}
ALIASES = {"sonnet": "quick", "quick": "lab/m", "a": "b", "b": "a"}


def catalog(environ=None, **providers):
    settings = {"providers": {"lab": LAB, **providers}, "aliases": ALIASES}
    return Catalog(msgspec.convert(settings, Models), environ or {}, Path("unused"))


def test_names_and_aliases_reach_one_model():
    models = catalog()
    assert models.resolve("sonnet") == models.resolve(" LAB/m ") == "lab/m"
    assert models.get("sonnet") is models.get("lab/m")
    assert models.resolve("openrouter/vendor/Model:free") == "openrouter/vendor/Model:free"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("sonet", "Did you mean 'sonnet'"),
        ("m", "Did you mean 'lab/m'"),
        ("antropic/claude", "Did you mean 'anthropic/claude'"),
        ("gpt-5", "provider/id"),
        ("lab/", "provider/id"),
        ("", "provider/id"),
        ("a", "a -> b -> a"),
    ],
)
def test_a_bad_name_is_explained(name, words):
    with pytest.raises(UsageError, match=words):
        catalog().resolve(name)


@pytest.mark.parametrize(
    ("provider", "words"),
    [
        ({}, "needs a baseUrl"),
        ({"baseUrl": "localhost:8000"}, "baseUrl must be a URL"),
        ({"baseUrl": "http://me:hunter2@model.invalid"}, "holds a password"),
        (LAB | {"headers": {"X": "a\r\nb"}}, "line break"),
    ],
)
def test_a_bad_provider_is_explained(provider, words):
    with pytest.raises(UsageError, match=f"models.providers.mine.*{words}"):
        catalog(mine=provider).resolve("mine/m")


@pytest.mark.parametrize(
    ("provider", "variable", "api"),
    [
        ("openai", "OPENAI_API_KEY", "openai-responses"),
        ("anthropic", "ANTHROPIC_API_KEY", "anthropic-messages"),
        ("google", "GOOGLE_API_KEY", "openai-completions"),
        ("openrouter", "OPENROUTER_API_KEY", "openai-completions"),
    ],
)
async def test_built_in_providers(server, tmp_path, provider, variable, api):
    settings = {"providers": {provider: {"baseUrl": server.url}}}
    error = await Client(settings, f"{provider}/x", {}, tmp_path).error()
    assert (error.fault, variable in str(error)) == (Fault.CREDENTIALS, True)
    client = Client(settings, f"{provider}/x", {variable: "the-key"}, tmp_path)
    await client.ask()
    await client.catalog.aclose()
    [request] = server.requests
    assert (request.api, "the-key" in str(request.headers.values())) == (api, True)


def test_the_default_is_never_a_paid_model(monkeypatch):
    models = catalog({"OPENAI_API_KEY": "sk-something"})
    monkeypatch.setattr("volery.models.catalog.find_spec", lambda _: object())
    assert models.default().startswith("local/")
    monkeypatch.setitem(sys.modules, "mistralrs", None)
    monkeypatch.setattr("volery.models.catalog.find_spec", lambda _: None)
    with pytest.raises(UsageError, match="provider/id"):
        models.default()
    with pytest.raises(UsageError, match=r"volery\[local\]"):
        models.resolve("local/owner/name")


def test_secrets():
    mine = LAB | {
        "apiKeyEnv": "MINE",
        "headers": {"Authorization": "Bearer a-long-token", "V": "1"},
    }
    environ = {"MINE": "my-own-key\n", "GROQ_API_KEY": "groq-key", "PATH": "/usr/local/bin"}
    assert catalog(environ, mine=mine).secrets() == {
        *("my-own-key", "groq-key", "Bearer a-long-token", "a-long-token")
    }


def test_a_configured_provider_loads_nothing_heavy():
    program = f"""
import msgspec, pathlib, sys
from volery.models.catalog import Catalog, Models
settings = msgspec.convert({{"providers": {{"lab": {LAB}}}}}, Models)
model = Catalog(settings, {{}}, pathlib.Path()).get("lab/m")
model.priced, model.context_window
print(*sys.modules)"""
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "pycurl" in loaded
    assert not loaded & {"aiohttp", "genai_prices", "pydantic", "mistralrs", "huggingface_hub"}
