import asyncio
import gc
import gzip
import json
import re
import ssl
import subprocess
import tracemalloc
from base64 import b64decode
from contextlib import aclosing, asynccontextmanager, closing, suppress
from urllib.parse import unquote

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.support.model_server import KEY, until
from tests.support.programs import require
from volery.host.network import proxy_for, split_login
from volery.models.connections import Connections, Response, Target, Unanswered
from volery.records.errors import Fault, ModelError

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
    named = proxy_for(url, environ)
    assert (named and split_login(named)[0]) == proxy


@pytest.mark.parametrize("scheme", ["http://", ""])
@pytest.mark.parametrize("password", ["pass%20word1", "pass word1", "pass@word1", "pass://word:1"])
async def test_requests_go_through_the_proxy(connect, server, scheme, password):
    environ = {"HTTP_PROXY": server.origin.replace("http://", f"{scheme}me:{password}@")}
    client = connect(baseUrl="http://model.invalid/v1", environ=environ)
    assert (await client.ask()).message.text == "hello"
    headers = server.requests[0].headers
    assert headers["Host"] == "model.invalid"
    login = b64decode(headers["Proxy-Authorization"].removeprefix("Basic ")).decode()
    assert login == f"me:{unquote(password)}"
    assert unquote(password) in client.catalog.secrets()


async def test_a_host_name_may_have_any_letters(connect, server):
    await connect(
        baseUrl="http://straße.invalid:81/v1", environ={"HTTP_PROXY": server.origin}
    ).ask()
    assert server.requests[0].headers["Host"] == "xn--strae-oqa.invalid:81"


async def test_a_line_break_adds_no_header(server):
    target = Target(server.origin, {"Authorization": "token\r\nX-More: 1"})
    async with aclosing(Connections({})) as connections:
        with pytest.raises(Unanswered, match="line break"):
            await connections.send(target, b"{}", Response(10))


@asynccontextmanager
async def speaking(converse):
    """A server for what aiohttp's will not say. Yields its address."""

    async def accept(reader, writer):
        with closing(writer), suppress(asyncio.IncompleteReadError):
            await converse(reader, writer)

    async with await asyncio.start_server(accept, "127.0.0.1", 0) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"


async def hear(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    length = re.search(rb"Content-Length: (\d+)", head)
    return head + await reader.readexactly(int(length[1]) if length else 0)


def whole(text, *headers, encode=bytes):
    choice = {"message": {"content": text}, "finish_reason": "stop"}
    body = encode(json.dumps({"choices": [choice]}).encode())
    lines = ["HTTP/1.1 200 OK", "content-TYPE: application/json", f"Content-Length: {len(body)}"]
    return "\r\n".join([*lines, *headers, "", ""]).encode() + body


async def test_a_socks_proxy(connect):
    async def converse(reader, writer):
        await reader.readexactly((await reader.readexactly(2))[1])
        writer.write(b"\5\0")
        host = await reader.readexactly((await reader.readexactly(5))[4] + 2)
        writer.write(b"\5\0\0\1" + bytes(6))
        await hear(reader)
        writer.write(whole(host[:-2].decode()))

    async with speaking(converse) as address:
        environ = {"ALL_PROXY": f"socks5h://{address}"}
        reply = await connect(baseUrl="http://model.invalid/v1", environ=environ).ask()
    assert reply.message.text == "model.invalid"


@pytest.mark.parametrize("proxy", ["gopher://me:pw1@{}", "http://me:pw1@{}x"])
async def test_a_proxy_that_cannot_work_is_named_without_its_password(connect, server, proxy):
    environ = {"ALL_PROXY": proxy.format(server.origin.removeprefix("http://"))}
    error = await connect(baseUrl="http://model.invalid/v1", environ=environ).error()
    assert "proxy" in str(error) and "pw1" not in str(error) and not server.requests
    assert error.fault is Fault.UNAVAILABLE


@pytest.mark.parametrize(("status", "fault"), [(407, Fault.UNAVAILABLE), (502, Fault.TRANSIENT)])
async def test_a_proxy_that_refuses_a_tunnel_never_sees_the_key(connect, status, fault):
    heard = []

    async def converse(reader, writer):
        heard.append(await hear(reader))
        writer.write(b"HTTP/1.1 %d No\r\nContent-Length: 0\r\n\r\n" % status)

    async with speaking(converse) as address:
        environ = {"HTTPS_PROXY": address}
        error = await connect(baseUrl="https://model.invalid/v1", environ=environ).error()
    assert (error.fault, str(error)) == (fault, f"lab/m: the proxy answered {status}")
    assert len(heard) == 1 and KEY.encode() not in heard[0]


async def test_a_request_that_dies_with_a_kept_connection_is_not_sent_again(connect):
    heard = []

    async def converse(reader, writer):
        heard.append(await hear(reader))
        writer.write(whole("first"))
        heard.append(await hear(reader))

    async with speaking(converse) as address:
        client = connect(baseUrl=f"http://{address}")
        await client.ask()
        error = await client.error()
    assert (error.fault, len(heard)) == (Fault.TRANSIENT, 2)
    assert "closed it without a reply" in str(error)


@pytest.mark.parametrize("mishap", ["closed", "stalled", "web page"])
async def test_a_failed_request_is_freed_without_the_collector(connect, mishap):
    async def converse(reader, writer):
        await hear(reader)
        if mishap == "stalled":
            await reader.read()
        elif mishap == "web page":
            writer.write(whole("hi", "Content-Type: text/html"))

    async with speaking(converse) as address:
        patience = {"stallSeconds": 0.05} if mishap == "stalled" else {}
        client, prompt = connect(baseUrl=f"http://{address}", **patience), "x" * 1_000_000
        gc.disable()
        tracemalloc.start()
        try:
            for _ in range(10):
                with suppress(ModelError):
                    await client.ask(prompt)
            kept, _ = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
            gc.enable()
    assert kept < 8 * len(prompt)


async def test_an_interim_response_and_gzip_are_seen_through(connect):
    async def converse(reader, writer):
        assert b"Expect" not in await hear(reader)
        writer.write(b"HTTP/1.1 103 Early Hints\r\nContent-Type: text/html\r\n\r\n")
        writer.write(whole("packed", "Content-Encoding: gzip", encode=gzip.compress))

    async with speaking(converse) as address:
        reply = await connect(baseUrl=f"http://{address}").ask("x" * 2_000_000)
    assert reply.message.text == "packed"


async def test_an_address_and_headers_go_out_as_they_were_set(connect):
    async def converse(reader, writer):
        writer.write(whole((await hear(reader)).decode().partition("\r\n\r\n")[0]))

    async with speaking(converse) as address:
        headers = {"authorization": "Own", "X-Empty": "", "X-Team": "équipe"}
        client = connect(baseUrl=f"http://{address}/a b/é/?v=1 2#x", headers=headers)
        lines = (await client.ask()).message.text.split("\r\n")
    assert lines[0] == "POST /a%20b/%C3%A9/chat/completions?v=1%202 HTTP/1.1"
    assert {"authorization: Own", "X-Empty:", "X-Team: équipe"} <= set(lines)
    assert KEY not in "".join(lines)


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
