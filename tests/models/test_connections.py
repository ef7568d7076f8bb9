import asyncio
import ssl
import subprocess

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from yarl import URL

from tests.support.model_server import until
from tests.support.programs import require
from volery.models.connections import proxy_for
from volery.records.errors import Fault

PROXY = "http://proxy.test:3128"


@pytest.mark.parametrize(
    ("url", "environ", "proxy"),
    [
        ("https://a.test", {"HTTPS_PROXY": PROXY}, PROXY),
        ("https://a.test", {"HTTP_PROXY": PROXY}, None),
        ("https://a.test", {"https_proxy": "proxy.test:3128", "HTTPS_PROXY": "x"}, PROXY),
        ("https://a.test", {"ALL_PROXY": PROXY, "NO_PROXY": "b.test, aa.test"}, PROXY),
        ("https://api.a.test", {"ALL_PROXY": PROXY, "NO_PROXY": "b.test, .A.test"}, None),
        ("https://a.test", {"ALL_PROXY": PROXY, "no_proxy": "a.test:443"}, None),
        ("https://a.test", {"ALL_PROXY": PROXY, "no_proxy": "*"}, None),
        ("http://192.0.2.7", {"ALL_PROXY": PROXY, "no_proxy": "x,192.0.2.0/24"}, None),
        ("http://127.0.0.1:1", {"ALL_PROXY": PROXY}, None),
        ("http://localhost:1", {"ALL_PROXY": PROXY}, None),
    ],
)
def test_which_proxy(url, environ, proxy):
    assert proxy_for(URL(url), environ) == proxy


async def test_requests_go_through_the_proxy(connect, server):
    environ = {"HTTP_PROXY": server.origin.replace("//", "//me:pass%20word1@")}
    client = connect(baseUrl="http://model.invalid/v1", environ=environ)
    assert (await client.ask()).message.text == "hello"
    headers = server.requests[0].headers
    assert headers["Host"] == "model.invalid"
    assert headers["Proxy-Authorization"] == "Basic bWU6cGFzcyB3b3JkMQ=="
    assert "pass word1" in client.catalog.secrets()


async def test_a_proxy_of_another_kind_is_named(connect, server):
    environ = {"ALL_PROXY": server.origin.replace("http", "socks5")}
    error = await connect(baseUrl="http://model.invalid/v1", environ=environ).error()
    assert (error.fault, server.requests) == (Fault.UNAVAILABLE, [])
    assert "proxy" in str(error)


async def test_a_private_ca(connect, tmp_path):
    cert, key = str(tmp_path / "cert.pem"), str(tmp_path / "key.pem")
    options = "req -x509 -newkey ed25519 -nodes -subj /CN=lab -addext subjectAltName=IP:127.0.0.1"
    command = [require("openssl"), *options.split(), "-out", cert, "-keyout", key]
    await asyncio.to_thread(subprocess.run, command, check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(cert, key)

    async def answer(_):
        choice = {"message": {"content": "secure"}, "finish_reason": "stop"}
        return web.json_response({"choices": [choice]}, headers={"Connection": "close"})

    secure = RawTestServer(answer)
    await secure.start_server(ssl=context)
    async with secure:
        url = str(secure.make_url("/v1"))
        trusting = connect(baseUrl=url, environ={"REQUESTS_CA_BUNDLE": cert})
        assert (await trusting.ask()).message.text == "secure"
        for environ in {}, {"SSL_CERT_FILE": str(tmp_path / "missing")}:
            error = await connect(baseUrl=url, environ=environ).error()
            assert (error.fault, "SSL_CERT_FILE" in str(error)) == (Fault.UNAVAILABLE, True)


@pytest.mark.parametrize(("software", "connections"), [("llama.cpp", 3), ("any other", 1)])
async def test_connections_are_reused_where_that_is_safe(connect, software, connections):
    peers = set()

    async def answer(request):
        peers.add(request.transport.get_extra_info("peername"))
        heard = len(client.heard)
        stream = web.StreamResponse(headers={"Server": software})
        await stream.prepare(request)
        await stream.write(b'data: {"choices": [{"delta": {"content": "hi"}}]}\n\n')
        await until(lambda: len(client.heard) > heard)
        await stream.write(b"data: [DONE]\n\n")
        return stream

    async with RawTestServer(answer) as server:
        client = connect(baseUrl=str(server.make_url("/v1")))
        for _ in range(3):
            await client.ask()
    assert len(peers) == connections
