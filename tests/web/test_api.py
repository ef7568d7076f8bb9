import json

from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client

from tests.support.model_server import KEY, Say
from volery.gateway.gateway import Gateway, new_header
from volery.records.swarms import Grant, SwarmKind

THREE = "return await Promise.all(['a', 'b', 'c'].map((word) => agents.run(word)))"


def events(server, swarm_id, **headers):
    """Each id with its event, until the swarm has no owner."""
    with server.connect("GET", f"/api/swarms/{swarm_id}/events", **headers) as connection:
        found, number = [], None
        with connection.getresponse() as response:
            for line in response:
                field, _, value = line.decode().strip().partition(": ")
                if field == "id":
                    number = int(value)
                elif field == "data":
                    found.append((number, json.loads(value)))
                elif (field, value) == ("event", "unowned"):
                    break
        return found


def test_the_swarm_of_another_process_is_read_and_its_events_resume(server, volery, model):
    model.respond = lambda request: Say(request.prompt, reasoning="for the vendor alone")
    volery.configure(model.settings("anthropic-messages"))
    printed = volery.run(THREE, "--id", "a", "--json").json
    assert server.get("/api/swarms/a") == printed
    assert [swarm["id"] for swarm in server.get("/api/swarms")] == ["a"]
    [script] = server.get("/api/swarms/a/scripts")
    assert (script["source"], script["value"]) == (THREE, ["a", "b", "c"])
    child = server.get("/api/swarms/a/children/2")
    assert child["attempts"][0]["messages"] == [{"role": "assistant", "text": "b"}]

    whole = events(server, "a")
    assert [number for number, _ in whole] == list(range(1, len(whole) + 1))
    assert sum(event["type"] == "ended" for _, event in whole) == 3
    assert events(server, "a", **{"Last-Event-ID": "5"}) == whole[5:]
    assert server.request("GET", "/api/swarms/a/events?after=x").status == 400
    assert server.request("GET", "/api/swarms/a/children/9").status == 404
    assert server.request("POST", "/api/swarms/a/pause").status == 409
    assert "has ended" in server.request("POST", "/api/swarms/a/resume").json["error"]
    said = server.request("POST", "/api/swarms/a/messages", {"prompt": "hi"})
    assert "not a parent session" in said.json["error"]


async def test_the_swarm_of_a_python_program_is_left_to_that_program(server, volery):
    async with Gateway(volery.env).create(new_header("a", SwarmKind.LIBRARY, "job", Grant())):
        pass
    assert "Run that program again" in server.request("POST", "/api/swarms/a/resume").json["error"]


def test_an_open_stream_does_not_hold_up_a_shutdown(server, volery):
    volery.run("return 1", "--id", "a")
    with server.connect("GET", "/api/swarms/a/events") as link, link.getresponse() as stream:
        assert stream.readline() == b"id: 1\n"
        server.process.terminate()
        finished = server.process.finish()
    assert finished.code == 0 and finished.err.splitlines()[1:] == []


def test_a_resume_may_raise_a_limit_and_may_grant_no_tool(server, volery, model):
    assert volery.run(THREE, "--id", "a", "--max-total", 1).code == 3
    assert server.request("POST", "/api/swarms/a/resume", {"allow": ["shell"]}).status == 400
    server.post("/api/swarms/a/resume", {"maxTotal": 3})
    assert server.until("a", "done")["value"] == ["a", "b", "c"]
    assert len(model.requests) == 3


def test_a_session_begins_and_goes_on(server, model, gate):
    swarm_id = server.post("/api/swarms", {"prompt": "held first"})["id"]
    messages = f"/api/swarms/{swarm_id}/messages"
    assert server.request("POST", messages, {"prompt": "too early"}).status == 400
    gate.set()
    assert server.until(swarm_id, "done")["value"] == "held first"
    server.post(messages, {"prompt": "second"})
    server.until(swarm_id, "done")
    said = [turn.text for turn in model.requests[-1].messages]
    assert said == ["held first", "held first", "second"]


def test_a_patch_is_checked_and_keeps_the_rest(server, volery):
    written = f'{{\n  // mine\n  models: {{ providers: {{ openai: {{ apiKey: "{KEY}" }} }} }},\n}}'
    volery.config.write_text(written)
    bad = server.request("PATCH", "/api/config", {"tools": {"swarm": {"maxConcurrent": 0}}})
    assert bad.status == 400 and "tools.swarm.maxConcurrent" in bad.json["error"]
    assert volery.config.read_text() == written

    good = server.request("PATCH", "/api/config", {"tools": {"swarm": {"enabled": True}}})
    assert good.json["tools"]["swarm"] == {"enabled": True} and KEY not in good.text
    assert volery.config.read_text().startswith(written[:-2])
    assert server.get("/api/session")["labs"] == {"codeMode": False, "swarm": True}


async def test_mcp_is_served_behind_the_token(server, volery):
    volery.configure({"tools": {"swarm": True, "codeMode": True}})
    async with (
        create_mcp_http_client({"Authorization": f"Bearer {server.token}"}) as http,
        Client(streamable_http_client(f"{server.url}/mcp", http_client=http)) as client,
    ):
        result = await client.call_tool("exec", {"code": THREE})
    assert json.loads(result.content[0].text)["value"] == ["a", "b", "c"]
    assert [swarm["kind"] for swarm in server.get("/api/swarms")] == ["mcp"]
