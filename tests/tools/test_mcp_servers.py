import asyncio
import os
import sys
from contextlib import aclosing
from pathlib import Path

import pytest

from volery.config.schema import McpServer
from volery.records.errors import ToolError, UsageError
from volery.tools.mcp_servers import McpServers
from volery.tools.protocol import Effect

SERVER = str(Path(__file__).parents[1] / "support" / "mcp_server.py")
ENVIRON = {"PYTHON": sys.executable, "TOKEN": "dummy-token-123", "OTHER_KEY": "dummy-other"}


def servers(box, **settings):
    return aclosing(McpServers({"s": McpServer(**settings)}, box.context.supervisor, ENVIRON))


async def caller(box, running):
    tools = {tool.spec.name: tool for tool in await running.tools()}
    assert {(tool.effect, tool.server) for tool in tools.values()} == {(Effect.EXTERNAL, "s")}

    async def call(tool, **arguments):
        return (await tools[f"mcp__s__{tool}"].run(arguments, box.context)).value

    return call


async def test_stdio_is_one_shared_process_with_a_clean_environment(box):
    env = {"GIVEN": "${TOKEN}", "MODE": "${MISSING:-fast}"}
    async with servers(box, command="${PYTHON}", args=[SERVER], env=env) as running:
        calls = await asyncio.gather(*(caller(box, running) for _ in range(5)))
        sums = await asyncio.gather(*(call("add", a=n, b=1) for n, call in enumerate(calls)))
        assert [value["sum"] for value in sums] == [1, 2, 3, 4, 5]
        (pid,) = {value["pid"] for value in sums}
        seen = [await calls[0]("env_get", name=name) for name in ("GIVEN", "MODE", "OTHER_KEY")]
        assert seen == ["[redacted]", "fast", "unset"]
        assert running.secrets() == {"dummy-token-123"}
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


async def test_a_server_that_fails_hangs_or_dies_serves_the_next_call(box):
    async with servers(box, command="${PYTHON}", args=[SERVER], timeout=1500) as running:
        call = await caller(box, running)
        for how, code in {
            "fail": "tool_failed",
            "hang": "outcome_unknown",
            "die": "outcome_unknown",
        }.items():
            with pytest.raises(ToolError) as caught:
                await call("misbehave", how=how)
            assert caught.value.code == code
            assert (await call("add", a=1, b=2))["sum"] == 3


@pytest.mark.parametrize(("kind", "path"), [("http", "mcp"), ("sse", "sse")])
async def test_http(box, kind, path):
    async with box.context.supervisor.spawn([sys.executable, SERVER, kind]) as process:
        url = f"http://127.0.0.1:{int(await process.stdout.readline())}/{path}"
        headers = {"X-Team": "${MISSING:-red}", "Authorization": "Bearer ${TOKEN}"}
        async with servers(box, type=kind, url=url, headers=headers) as running:
            call = await caller(box, running)
            assert await call("header", name="x-team") == "red"
            assert await call("header", name="authorization") == "[redacted]"
            process.kill()
            await process.wait()
            with pytest.raises(ToolError):
                await call("add", a=1, b=2)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"command": "no-such-program"}, "server s did not start.*no-such-program"),
        ({"command": "sh", "args": ["-c", "echo bad ${TOKEN} >&2"]}, r"bad \[redacted\]"),
        ({"command": "${MISSING}"}, r"mcpServers.s uses \$\{MISSING\}"),
        ({"type": "http"}, "mcpServers.s needs a url"),
        ({"url": "nonsense"}, "server s did not start"),
    ],
)
async def test_a_server_that_will_not_start_is_named(box, settings, said):
    async with servers(box, **settings) as running:
        with pytest.raises(UsageError, match=said):
            await running.tools()
