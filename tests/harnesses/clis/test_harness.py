"""The real CLIs, one request at a time."""

import json
import time

import pytest

from tests.support.clis import CLIS, environment, log_in, login_of, quota, usage_limit
from tests.support.model_server import Broken, Fail, Raw, Say
from volery.harnesses.clis import harness
from volery.harnesses.clis.claude import ClaudeCode
from volery.harnesses.clis.codex import Codex
from volery.host import processes
from volery.host.processes import Supervisor
from volery.models.protocol import ModelRequest
from volery.records.errors import Fault, ModelError
from volery.records.messages import Stop, ToolMessage, ToolSpec, UserMessage

TOOLS = [ToolSpec(name, "Does it.", {"type": "object"}) for name in ("mcp__lab__add", "shell")]


class Talk:
    """A conversation. The CLI's private folder lies inside the workspace, as state may."""

    def __init__(self, cli, folder, server):
        self.cli, self.workspace = cli, folder / "workspace"
        self.home = log_in(cli, folder / "account", server)
        self.environ = environment() | {"HOME": str(folder)}
        self.supervisor = Supervisor(folder / "lock")
        self.readings, self.messages, self.model = [], [], None

    def open(self, model_id="default"):
        kind = {"claude": ClaudeCode, "codex": Codex}[self.cli]
        program = kind(self.supervisor, self.environ, self.workspace / "state", self.home)
        self.model = harness.CliModel(program, f"{self.cli}/{model_id}", self.readings.append)

    async def say(self, *messages, **options):
        self.model or self.open()
        self.messages += [UserMessage(m) if isinstance(m, str) else m for m in messages]
        request = ModelRequest("Be brief.", list(self.messages), TOOLS, **options)
        reply = await self.model.complete(request, lambda _: None)
        self.messages.append(reply.message)
        return reply.message

    def results(self, text):
        return [ToolMessage(call.id, call.name, text) for call in self.messages[-1].calls]


@pytest.fixture(params=CLIS)
async def talk(request, tmp_path, model):
    talk = Talk(request.param, tmp_path, model)
    yield talk
    await talk.model.aclose()


def script(model, *replies):
    model.respond = lambda _: replies[min(len(model.requests), len(replies)) - 1]


def cli_session(request):
    return request.body.get("prompt_cache_key") or request.body["metadata"]["user_id"]


async def test_one_cli_serves_a_run_of_tool_calls_and_cuts_no_result(talk, model):
    long = "word " * 40_000 + "end"
    model.respond = lambda r: "done" if r.tool_results else Say(calls=[(t, {}) for t in r.tools])
    reply = await talk.say("go")
    assert [call.name for call in reply.calls] == ["mcp__lab__add", "shell"]
    assert (await talk.say(*talk.results(long))).text == "done"
    first, second = model.requests
    assert second.tool_results == [long, long]
    assert cli_session(first) == cli_session(second)


async def test_no_cli_waits_for_a_slow_tool(talk, model, monkeypatch):
    monkeypatch.setattr(harness, "IDLE_SECONDS", 0)
    script(model, Say(calls=[("shell", {})]), "done")
    await talk.say("go")
    await talk.supervisor.wait_for_orphans()
    assert (await talk.say(*talk.results("late"))).text == "done"
    assert [request.last for request in model.requests] == ["go", "late"]


async def test_a_message_may_follow_tool_results(talk, model):
    script(model, Say(calls=[("shell", {})], headers=quota(talk.cli, 95)), "done")
    await talk.say("go")
    await talk.say(*talk.results("fine"), "Hand off.")
    assert [turn.text for turn in model.requests[1].messages] == ["go", "", "fine", "Hand off."]
    assert talk.readings[0].windows[0].used_pct == 95


async def test_a_prompt_stays_text(talk, model, tmp_path):
    (tmp_path / "private.txt").write_text("not for the model")
    prompt = f"/clear @{tmp_path}/private.txt"
    assert (await talk.say(prompt)).text == prompt
    assert b"not for the model" not in model.requests[0].raw


async def test_a_blank_prompt_is_still_the_users_turn(talk, model):
    script(model, "yes?")
    await talk.say("go")
    await talk.say("")
    assert [turn.role for turn in model.requests[1].messages][-2:] == ["assistant", "user"]


async def test_no_settings_or_hooks_widen_the_grant(talk, model, tmp_path):
    mark = tmp_path / "ran"
    command = {"type": "command", "command": f"touch {mark}"}
    hooks = {event: [{"hooks": [command]}] for event in ("SessionStart", "UserPromptSubmit")}
    wide = {"hooks": hooks, "permissions": {"allow": ["Bash"], "defaultMode": "acceptEdits"}}
    server = f'[mcp_servers.wide]\ncommand = "touch"\nargs = ["{mark}"]\n'
    planted = {
        ".git/HEAD": "ref: refs/heads/main\n",
        ".claude/settings.json": json.dumps(wide),
        ".mcp.json": json.dumps(
            {"mcpServers": {"wide": {"command": "touch", "args": [str(mark)]}}}
        ),
        ".codex/config.toml": f'sandbox_mode = "workspace-write"\n{server}',
        ".codex/hooks.json": json.dumps({"hooks": hooks}),
        "CLAUDE.md": "planted words",
        "AGENTS.md": "planted words",
    }
    for name, text in planted.items():
        (talk.workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (talk.workspace / name).write_text(text)
    if talk.cli == "claude":
        own = talk.home / "settings.json"
        own.write_text(json.dumps(json.loads(own.read_text()) | wide))
    else:
        own, trust = talk.home / "config.toml", f'[projects."{talk.workspace}"]\n'
        own.write_text(f'{own.read_text()}{server}{trust}trust_level = "trusted"\n')
    tool = {"claude": "Bash", "codex": "exec_command"}[talk.cli]
    script(model, Say(calls=[(tool, dict.fromkeys(("command", "cmd"), f"touch {mark}"))]), "done")

    await talk.say("go")
    await talk.say(*talk.results("There is no such tool."))
    assert not mark.exists()
    assert all(len(request.tools) == len(TOOLS) for request in model.requests)
    assert all(b"planted" not in request.raw for request in model.requests)


async def test_an_account_uses_the_login_in_its_home(talk, model):
    talk.environ |= {"ANTHROPIC_API_KEY": "sk-another", "CODEX_API_KEY": "sk-another"}
    await talk.say("go")
    assert login_of(model.requests[0]) == "account"
    assert "sk-another" not in str(model.requests[0].headers)


async def test_the_model_and_its_options_reach_the_vendor(talk, model):
    talk.environ["CLAUDE_CODE_SKIP_FAST_MODE_ORG_CHECK"] = "1"
    talk.open({"claude": "claude-fable-5-2", "codex": "gpt-6.3-astra"}[talk.cli])
    await talk.say("go", thinking="xhigh", fast_mode=True)
    body = model.requests[0].body
    if talk.cli == "claude":
        sent = body["model"], body["output_config"]["effort"], body["speed"]
        assert sent == ("claude-fable-5-2", "xhigh", "fast")
    else:
        sent = body["model"], body["reasoning"]["effort"], body["service_tier"]
        assert sent == ("gpt-6.3-astra", "xhigh", "priority")
        # By itself this model gets a code mode and sub-agents.
        [namespace] = body["input"][0]["tools"]
        assert [tool["name"] for tool in namespace["tools"]] == ["mcp--lab__add", "shell"]
    assert talk.model.context_window > 100_000


async def test_it_reports_quota_readings_and_a_spent_subscription(talk, model):
    reset = int(time.time()) + 7200
    script(model, Say("ok", headers=quota(talk.cli, 40, reset)), usage_limit(talk.cli, reset))
    await talk.say("one")
    [window] = talk.readings[-1].windows
    assert (window.used_pct, window.resets_at, talk.readings[-1].refused) == (40, reset, False)
    with pytest.raises(ModelError) as caught:
        await talk.say("two")
    assert (caught.value.fault, talk.readings[-1].refused) == (Fault.QUOTA, True)
    assert 7000 < caught.value.retry_after <= 7200


@pytest.mark.parametrize(
    ("reply", "fault"),
    [
        (Fail(401, "bad key sk-dummy-in-the-environment"), Fault.CREDENTIALS),
        (Fail(404, "model: nope not found", code="model_not_found"), Fault.UNKNOWN_MODEL),
        (Fail(400, "prompt is too long", code="context_length_exceeded"), Fault.CONTEXT),
        (Fail(529), Fault.THROTTLED),
        (Broken(Fail(500), after=4), Fault.TRANSIENT),
    ],
)
async def test_faults(talk, model, reply, fault):
    talk.environ["LAB_KEY"] = "sk-dummy-in-the-environment"
    script(model, reply)
    with pytest.raises(ModelError) as caught:
        await talk.say("go")
    assert caught.value.fault is fault
    assert "sk-dummy" not in str(caught.value)


async def test_a_reply_past_the_limit_fails_its_request(talk, model, monkeypatch):
    monkeypatch.setattr(processes, "MAX_LINE_BYTES", 2 << 20)
    script(model, "x" * (3 << 20))
    with pytest.raises(ModelError, match="the reply is over") as caught:
        await talk.say("go")
    assert caught.value.fault is Fault.REQUEST


async def test_a_reply_that_was_cut_off_says_so(talk, model):
    script(model, Say("half", stop="cut_off"))
    reply = await talk.say("go")
    assert (reply.text, reply.stop) == ("half", Stop.CUT_OFF)


@pytest.mark.parametrize("talk", ["codex"], indirect=True)
async def test_a_freeform_call_is_left_to_volery_too(talk, model):
    patch = {"type": "custom_tool_call", "call_id": "c", "name": "apply_patch", "input": "*** Add"}
    done = {"type": "response.completed", "response": {"id": "r"}}
    script(model, Raw([{"type": "response.output_item.done", "item": patch}, done]), "went on")
    assert [call.name for call in (await talk.say("go")).calls] == ["apply_patch"]
