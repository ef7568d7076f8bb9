import stat

from tests.support.model_server import KEY
from tests.support.serving import Server


def test_only_a_loopback_caller_with_the_token_gets_in(server, volery):
    def status(path="/api/swarms", **headers):
        return server.request("GET", path, **headers).status

    for path in ("/api/swarms", "/api/config", "/api/swarms/a/events", "/mcp", "/nowhere"):
        assert status(path, Authorization=None) == 401
    for wrong in ("", "Bearer", "Bearer ", "Bearer é", server.token, f"Basic {server.token}"):
        assert status(Authorization=wrong) == 401
    assert status(f"/api/swarms?token={server.token}", Authorization=None) == 401
    assert status(Authorization=f"bearer {server.token}") == 200

    for host in ("example.com", "localhost.example.com", "127.0.0.1.example.com:80", ""):
        assert status(Host=host) == status("/", Host=host) == 403
    for origin in ("http://example.com", "null", "http://127.0.0.1:1"):
        assert status(Origin=origin) == 403
    assert status(Origin=server.url) == 200
    assert status(Host="localhost:8080", Origin="http://localhost:8080") == 200  # a tunnel

    page = server.request("GET", "/", Authorization=None)
    policy = page.headers["Content-Security-Policy"]
    assert page.status == 200 and "default-src 'none'" in policy and "unsafe" not in policy
    assert status("/static/../guard.py", Authorization=None) == 404
    assert status("/static/../api/swarms", Authorization=None) == 404

    assert stat.S_IMODE((volery.home / "server/token").stat().st_mode) == 0o600
    assert server.token not in server.process.err + page.text


def test_bad_requests_are_told_why_and_start_nothing(volery, model):
    volery.env["VOLERY_TOKEN"] = "chosen-by-the-operator"
    server = Server(volery).ready()
    for body, cause in [
        ("{", "JSON is not valid"),
        (b"\xff", "JSON is not valid"),
        ({}, "prompt"),
        ({"prompt": " \n"}, "prompt"),
        ({"prompt": "hi", "allow": ["shell"]}, "allow"),
    ]:
        reply = server.request("POST", "/api/swarms", body)
        assert reply.status == 400 and cause in reply.json["error"]
    assert server.request("PATCH", "/api/config", "[" * 100_000).status == 400
    too_long = {"Content-Length": str(2**20 + 1)}
    assert server.request("POST", "/api/swarms", **too_long).status == 413
    for path in ("nope", "..", "a%00b", "nope/events", "nope/children/1"):
        assert server.request("GET", f"/api/swarms/{path}").status == 404
    assert server.get("/api/swarms") == [] and not model.requests

    assert KEY not in server.request("GET", "/api/config").text
    server.process.terminate()
    finished = server.process.finish()
    assert finished.code == 0 and server.token not in finished.err


def test_a_mistake_stops_the_server_at_its_start(volery, model):
    taken = volery("serve", "--port", model.port)
    assert taken.code == 2 and f"Port {model.port} is in use" in taken.err
    volery.configure({"tools": {"swram": True}})
    misspelt = volery("serve", "--port", 0)
    assert misspelt.code == 2 and 'Did you mean "swarm"' in misspelt.err
