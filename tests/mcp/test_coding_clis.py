"""The real Claude Code and Codex as parents, set up by what `volery mcp` prints."""

import json
import tomllib

import pytest

from tests.support.clis import CLIS, own_login
from tests.support.model_server import KEY, ModelServer, until
from tests.support.parents import Cues, calling
from tests.support.volery import wait_for
from volery.gateway.gateway import Gateway
from volery.host.locks import is_held

COMMANDS = {
    "claude": ["claude", "-p", "Go", "--permission-mode=dontAsk", "--allowedTools=mcp__volery"],
    "codex": ["codex", "exec", "--skip-git-repo-check", "Go"],
}


def set_up(volery, cli, server, *flags):
    login = volery.folder / cli
    volery.env |= own_login(cli, login, server)
    volery.env["MCP_CONNECT_TIMEOUT_MS"] = "60000"  # on a busy machine Claude would go on alone
    printed = volery("mcp", "--print-setup", cli, *flags).out
    if cli == "claude":
        added = volery.spawn("sh", "-c", printed).finish()
        assert added.code == 0, added.err
    else:
        with (login / "config.toml").open("a") as config:
            config.write(printed)


def volery_call(request, tool, **arguments):
    [name] = [name for name in request.tools if "volery" in name and name.endswith(tool)]
    return calling(name, **arguments)


def answers(request):
    """Each CLI puts words of its own round a result."""
    decode = json.JSONDecoder().raw_decode
    return [decode(text, text.index("{"))[0] for text in request.tool_results]


@pytest.mark.parametrize("cli", CLIS)
def test_it_spawns_three_collectors_and_drains_them_as_they_complete(volery, model, cli):
    cues = model.respond = Cues()

    def lead(request):
        said = answers(request)
        if len(said) < 3:
            task = f"hold {'abc'[len(said)]}"
            return volery_call(request, "sessions_spawn", task=task, collect=True)
        drained = [child["result"] for answer in said[3:] for child in answer["completed"]]
        pending = said[-1].get("pending", [answer["runId"] for answer in said[:3]])
        if not pending:
            return ", ".join(drained)
        cues.released.add(f"hold {'cab'[len(drained)]}")
        return volery_call(request, "agents_wait", ids=pending, timeoutSeconds=600)

    # The key reaches the server only if the set-up passes its variable on.
    volery.configure({"models": {"providers": {"lab": {"apiKey": None, "apiKeyEnv": "LAB_KEY"}}}})
    volery.env["LAB_KEY"] = KEY
    with ModelServer(lead) as server:
        set_up(volery, cli, server, "--max-concurrent", "3")
        done = volery.spawn(*COMMANDS[cli]).finish()
    assert done.out.strip() == "hold c, hold a, hold b", done.err
    [swarm], _ = Gateway(volery.env).archive.listing()
    assert (swarm.kind, swarm.counts["done"], len(model.requests)) == ("mcp", 3, 3)


def test_the_set_up_keeps_the_flags_outlasts_the_longest_wait_and_holds_no_key(volery):
    volery.configure({"tools": {"swarm": {"waitTimeoutSecondsMax": 900}}})
    volery.configure({"accounts": {"spare": {"model": "lab/m", "apiKeyEnv": "SPARE_KEY"}}})
    volery.env["OPENAI_API_KEY"] = KEY
    volery.env["VOLERY_HOME"] = "state"
    (volery.workspace / 'a "b').mkdir()
    flags = ['--workspace=a "b', "--allow=write", "--allow=shell", "--wait-for-reset=1h"]
    printed = volery("mcp", "--print-setup", "codex", *flags).out
    entry = tomllib.loads(printed)["mcp_servers"]["volery"]
    assert entry["args"] == [
        "mcp",
        f'--workspace={volery.workspace}/a "b',
        "--wait-for-reset=3600s",
        "--allow=write,shell",
    ]
    assert entry["env"]["VOLERY_HOME"] == str(volery.workspace / "state")
    assert entry["tool_timeout_sec"] > 900
    assert {"OPENAI_API_KEY", "SPARE_KEY"} <= set(entry["env_vars"])
    assert KEY not in printed


@pytest.mark.parametrize("cli", CLIS)
def test_what_it_leaves_unfinished_can_be_resumed(volery, model, cli):
    model.respond = Cues()

    async def lead(request):
        if not request.tool_results:
            return volery_call(request, "sessions_spawn", task="hold", collect=True)
        await until(lambda: model.requests)
        return "Bye"

    with ModelServer(lead) as server:
        set_up(volery, cli, server, "--session", "s")
        volery.spawn(*COMMANDS[cli]).finish()
    gateway = Gateway(volery.env)
    wait_for(lambda: not is_held(gateway.home.swarm("s").owner_lock))
    # Each CLI kills its server moments after it has left, perhaps before the pause is stored.
    assert gateway.archive.summary("s").status in ("paused", "interrupted")
    model.respond = lambda _: "Done"
    assert volery("resume", "s", "--json").json["counts"]["done"] == 1
