"""What the gateway guards as it wires a swarm and takes ownership of it."""

import sys
import time
from pathlib import Path

import pytest

from tests.support.model_server import KEY
from volery.gateway.gateway import Gateway, new_header
from volery.host.locks import OwnerLock
from volery.records.swarms import Grant, SwarmKind

MCP_SERVER = str(Path(__file__).parents[1] / "support" / "mcp_server.py")


@pytest.fixture
def gateway(volery):
    return Gateway(volery.env)


@pytest.fixture
async def folder(gateway):
    """Of the finished swarm "a"."""
    async with gateway.create(new_header("a", SwarmKind.MCP, "test", Grant())) as owned:
        owned.finish()
    return gateway.home.swarm("a")


@pytest.mark.parametrize("work", ['agents.run("a")', 'tools.write({ path: "a", content: "" })'])
def test_a_swarm_that_failed_after_any_work_keeps_its_id(volery, work):
    assert volery.run(f"await {work}; throw 1", "--id", "a", "--allow", "write").code == 1
    assert "taken" in volery.run("return 1", "--id", "a").err


def test_a_workspace_that_holds_the_settings_and_the_state_shows_neither(volery):
    script = """const paths = ["volery.json", "state/swarms/a/owner.lock", "workspace/script.js"];
    return Promise.all(paths.map((path) => tools.read({ path }).then(() => true, () => false)))"""
    assert volery.run(script, "--id", "a", "--workspace", "..").json == [False, False, True]


def test_the_keys_of_models_and_servers_are_kept_out_of_what_a_tool_returns(volery):
    token = "dummy-token-0123456789"
    server = {"command": sys.executable, "args": [MCP_SERVER], "env": {"TOKEN": token}}
    volery.configure({"mcpServers": {"lab": server}})
    volery.write("note.txt", f"seen {KEY} {token}")
    said = volery.run('return tools.read({ path: "note.txt" })').out
    assert "seen" in said and KEY not in said and token not in said


async def test_naming_one_embedded_model_sets_up_no_other(volery, gateway):
    volery.configure({"models": {"aliases": {"small": "local/owner/named"}}})
    async with gateway.rehearse(Grant()) as services:
        assert services.runners.is_set_up("local/owner/named")
        assert not services.runners.is_set_up("local/owner/other")


async def test_the_clock_stands_still_between_owners(gateway, folder, monkeypatch):
    halted_at = gateway.archive.header("a").halted_at
    monkeypatch.setattr(time, "time", lambda: halted_at + 3_600)
    async with gateway.reopen("a") as owned:
        assert owned.swarm.now() == pytest.approx(halted_at, abs=1)


async def test_a_swarm_that_is_taken_up_again_is_listed_as_running(gateway, folder):
    async with gateway.reopen("a") as owned:
        await owned.swarm.store.latest.wait()
        assert [listed.status for listed in gateway.archive.listing()[0]] == ["running"]


@pytest.mark.parametrize("left", ["1/.git", "1.leftovers-x/notes.txt"])
async def test_files_that_are_on_no_branch_are_never_deleted(gateway, folder, left):
    (folder.work / left).parent.mkdir(parents=True)
    (folder.work / left).touch()
    assert "on no branch" in gateway.archive.reason_to_keep("a")
    assert not await gateway.archive.delete("a")


async def test_a_swarm_is_not_deleted_from_under_an_owner(gateway, folder):
    lock = OwnerLock(folder.owner_lock)
    await lock.acquire()
    assert not await gateway.archive.delete("a")
    lock.release()
    assert await gateway.archive.delete("a")
