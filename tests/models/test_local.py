"""The embedded engine, on a real model of 270 MB that the first run downloads."""

import asyncio
import json
import os
import shutil
from pathlib import Path
from string import ascii_lowercase

import pytest

from tests.support.model_server import until
from volery.models.local_files import WANTED
from volery.records.errors import Fault, UsageError
from volery.records.messages import AssistantMessage, Stop, ToolCall

pytest.importorskip("mistralrs")
snapshot_download = pytest.importorskip("huggingface_hub").snapshot_download

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SCHEMA = {
    "type": "object",
    "properties": {
        "moods": {
            "items": {"enum": ["glad", "sad"]},
            "type": "array",
            "minItems": 1,
            "maxItems": 2,
            "uniqueItems": True,
        }
    },
    "required": ["moods"],
}


@pytest.fixture
def local(connect):
    def local(id_, **entry):
        return connect(name=f"local/{id_}", baseUrl=None, models=[{"id": str(id_), **entry}])

    return local


async def test_a_real_model(local, server, monkeypatch, capfd):
    client = local(SMALL, maxTokens=24)
    assert not client.model.calls_tools
    dropped = asyncio.create_task(client.ask("Tell a long story."))
    await until(lambda: client.heard or dropped.done())
    assert dropped.cancel()
    shaped, too_long = await asyncio.gather(
        client.ask("What is the mood of: I love it!", response_schema=SCHEMA),
        client.error("a b " * 9000),
    )
    assert set(json.loads(shaped.message.text)["moods"]) <= {"glad", "sad"}
    assert (shaped.usage.input_tokens > 20, shaped.usage.cost_usd) == (True, 0)
    assert (too_long.fault, client.model.context_window) == (Fault.CONTEXT, 8192)
    toss = [client.ask("Hm?", response_schema={"enum": [*ascii_lowercase]}) for _ in range(5)]
    assert len({(await reply).message.text for reply in toss}) == 1
    await client.catalog.aclose()

    monkeypatch.setenv("HF_ENDPOINT", server.origin)  # which has no models
    offline = local(SMALL, maxTokens=2)
    histories = [
        ("Hello.", AssistantMessage("Hello.", calls), "Tell a long story.")
        for calls in [(ToolCall("1", "read", "{}"),), ()]
    ]
    histories += [("Hi",)] * 7  # more than the engine takes at once
    called, plain, *_ = await asyncio.gather(*(offline.ask(*history) for history in histories))
    assert (plain.message.stop, plain.usage.output_tokens) == (Stop.CUT_OFF, 2)
    assert called.usage.input_tokens > plain.usage.input_tokens
    printed = capfd.readouterr()
    assert (printed.out, "INFO" in printed.err) == ("", False)


async def test_a_model_that_loads_and_cannot_answer_is_not_the_fault_of_a_request(local, tmp_path):
    files = Path(snapshot_download(SMALL, allow_patterns=WANTED, ignore_patterns=["*/*"]))
    folder = tmp_path / "broken"
    shutil.copytree(files, folder, copy_function=os.symlink)
    (folder / "chat_template.jinja").write_text("{{ raise_exception('no way') }}")
    error = await local(folder).error()
    assert error.fault is Fault.UNKNOWN_MODEL and "no way" in str(error)


async def test_an_unknown_id(local, server, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", server.origin)
    monkeypatch.setenv("NO_PROXY", "*")
    error = await local("nobody/nothing").error()
    assert error.fault is Fault.UNKNOWN_MODEL
    assert str(error).startswith("local/nobody/nothing: Hugging Face has no such model")


async def test_a_folder(local, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for bad in "./", "nothing", "owner/../../etc":
        with pytest.raises(UsageError, match="folder"):
            local(bad).catalog.resolve(f"local/{bad}")
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "chat_template.jinja").write_text("{%- if tools %}{% endif %}")
    client = local("./")
    assert client.catalog.resolve("local/./") == f"local/{tmp_path.resolve()}"
    assert client.model.calls_tools
    for _ in range(2):  # Each request starts the engine anew.
        assert "cannot be loaded" in str(await client.error())
