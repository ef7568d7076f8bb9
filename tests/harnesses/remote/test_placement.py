"""What a child may do on a worker, and what passes between the two machines."""

import json
import random

import msgspec
import pytest
import zstandard
from temporalio.api.workflowservice.v1 import DescribeActivityExecutionRequest
from temporalio.client import Client

from tests.support.clis import login_of, own_login
from tests.support.model_server import KEY, Fail, Say
from tests.support.programs import require
from tests.support.repository import git, make_repository
from tests.support.volery import wait_for

WRITE = Say(calls=[("write", {"path": "made", "content": "by the child"})])


def run(prompt="'a'", **options):
    return f"agents.run({prompt}, {json.dumps({'placement': 'cloud:pool'} | options)})"


def call_and_repeat(call):
    return lambda request: request.last if request.tool_results else call


def test_a_tool_runs_only_where_both_sides_grant_it(volery, model, pool):
    model.respond = call_and_repeat(WRITE)
    strict, lenient = pool.machine({"tools": {"policy": {"grep": "deny"}}}), pool.machine()
    worker = strict.start("worker", "pool")
    done = volery.run(f"return await {run()}", "--allow", "write", "--json")
    assert "approval_required" in done.json["value"] and done.json["denials"] == {"write": 1}
    assert "does not grant write: see its --allow write" in done.err
    assert "grep" not in model.requests[0].tools and "glob" in model.requests[0].tools
    worker.terminate()
    worker.finish()

    lenient.start("worker", "pool", "--allow", "write")
    assert "approval_required" in volery.run(f"return await {run()}").out
    assert not list(volery.folder.rglob("made"))
    volery.run(f"return await {run()}", "--allow", "write")
    assert list(volery.folder.rglob("made")) == [lenient.workspace / "made"]


async def test_the_workers_key_pays_and_stays_on_the_worker(volery, model, pool, temporal):
    model.respond = call_and_repeat(Say(calls=[("read", {"path": "notes"})]))
    volery.configure({"models": None, "agents": None})
    machine = pool.machine()
    machine.write("notes", f"the key is {KEY}")
    machine.start("worker", "pool")
    done = volery.run(f"return await {run(model='lab/m')}", "--max-cost", "1", "--json")
    assert "the key is [redacted]" in done.json["value"]
    assert done.json["usage"]["costUsd"] > 0
    assert model.requests[0].headers["Authorization"] == f"Bearer {KEY}"

    queue = next(volery.home.glob("swarms/*/pool.queue")).read_text()
    query = f"TaskQueue = '{queue}'"
    wait_for(lambda: len(temporal.activities(query)) >= 6)
    client, seen = await Client.connect(temporal.address), b""
    async for found in client.list_activities(query):
        asked = DescribeActivityExecutionRequest(
            namespace="default", activity_id=found.activity_id, include_input=True
        )
        [frame] = (await client.workflow_service.describe_activity_execution(asked)).input.payloads
        seen += zstandard.decompress(msgspec.msgpack.decode(frame.data)["data"])
    assert b"the key is" in seen and KEY.encode() not in seen


def test_a_coding_cli_runs_on_the_workers_login_and_in_its_workspace(volery, model, pool):
    make_repository(volery.workspace, {"README": "The operator's own checkout never travels."})
    model.respond = call_and_repeat(WRITE)
    machine = pool.machine()
    machine.env |= own_login("codex", machine.folder / "far", model)
    machine.start("worker", "pool", "--model", "codex/gpt-5.5", "--allow", "write")
    done = volery.run(f"return await {run(model='codex/gpt-5.5')}", "--allow", "write")
    assert done.code == 0, done.err
    assert (machine.workspace / "made").read_text() == "by the child"
    assert {login_of(request) for request in model.requests} == {"far"}


def test_a_worker_lends_only_models_that_it_set_up_and_can_price(volery, model, pool):
    pool.worker()
    calls = [run(model="ollama/other"), run(model="lab/unpriced")]
    source = f"return await Promise.all([{', '.join(calls)}].map(p => p.catch(e => e.message)))"
    stranger, unpriced = volery.run(source, "--max-cost", "1").json
    assert "set up ollama/other" in stranger and "needs a price" in unpriced
    assert not model.requests


def test_a_bad_key_on_a_worker_pauses_the_swarm(volery, model, pool):
    model.respond = lambda _: Fail(401, "bad key")
    pool.worker()
    done = volery.run(f"return await {run()}")
    assert done.code == 3 and "The worker of cloud:pool" in done.err


def test_a_prompt_and_a_result_may_pass_temporals_payload_limit(volery, model, pool):
    text = random.Random(0).randbytes(2_500_000).hex()  # beyond 2 MiB, also when compressed
    model.respond = lambda request: request.prompt[::-1]
    pool.worker()
    args = volery.write("args.json", json.dumps(text))
    assert volery.run(f"return await {run('args')}", "--args", f"@{args}").out == f"{text[::-1]}\n"


def test_a_remote_child_spawns_through_the_gateway_and_holds_no_slot_as_it_waits(
    volery, model, pool
):
    inner = Say(calls=[("exec", {"code": f"return await {run(json.dumps('inner'))}"})])
    outer = call_and_repeat(inner)
    model.respond = lambda request: "from below" if request.prompt == "inner" else outer(request)
    volery.configure({"agents": {"defaults": {"subagents": {"maxSpawnDepth": 2}}}})
    pool.worker("--slots", "1")
    assert "from below" in volery.run(f"return await {run()}").out


def test_a_worktree_travels_both_ways_over_the_turns_of_a_session(volery, model, pool):
    require("bwrap")
    repo = make_repository(volery.workspace, {"sub/old": "old\n", "sub/gone": "x\n"})
    base = git(repo, "rev-parse", "HEAD")
    git(repo, "commit", "--allow-empty", "-qm", "Later")

    def respond(request):
        last = request.messages[-1]
        return last.text if last.role == "tool" else Say(calls=[("shell", {"command": last.text})])

    model.respond = respond
    machine = pool.machine()
    machine.start("worker", "pool", "--allow", "shell")
    options = {"placement": "cloud:pool", "isolation": "worktree", "branch": "fix", "base": base}
    commands = [
        r"git rev-parse HEAD; rm gone; printf '\0\377' > blob; ln -s old link; chmod +x old",
        "ls; echo new >> old",
    ]
    source = f"""const lane = await agents.session('Work', {json.dumps(options)})
        return [await lane.send(args[0]), await lane.send(args[1])]"""
    flags = ["--allow", "shell", "--workspace", repo / "sub", "--args", json.dumps(commands)]
    first, second = volery.run(source, *flags).json
    assert base in first and "blob\nlink\nold" in second
    listing = git(repo, "ls-tree", "-r", "fix", "--format=%(objectmode) %(path) %(objectsize)")
    assert listing == "100644 sub/blob 2\n120000 sub/link 3\n100755 sub/old 8"
    assert git(repo, "rev-parse", "fix~2") == base
    assert (repo / "sub/gone").exists()
    wait_for(lambda: not list(machine.home.glob("workers/1/work/*")))


@pytest.mark.parametrize(
    ("placement", "profile", "cause"),
    [
        ("pool", {}, '"local" or "cloud:PROFILE"'),
        ("cloud:poll", {}, 'Did you mean "pool"'),
        ("cloud:pool", {"address": "not a host"}, "host:port"),
        ("cloud:pool", {"apiKeyEnv": "NOT_SET"}, "Set NOT_SET"),
        ("cloud:pool", {"tls": {"caFile": "/no/ca.pem"}}, "/no/ca.pem"),
    ],
)
def test_a_mistake_is_named_at_once(volery, placement, profile, cause):
    volery.configure({"placement": {"profiles": {"pool": {"address": "127.0.0.1:1"} | profile}}})
    done = volery.run(f"return await {run(placement=placement)}")
    assert done.code and cause in done.err
