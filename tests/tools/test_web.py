import os
from base64 import b64decode
from urllib.parse import unquote

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from volery.tools.addresses import is_listed, is_public

PAGE = """<title>T</title><style>p {}</style><script>x()</script>
<p>It is <b>caf\xe9</b> &amp;
   <a href=/x>tea</a>.<ul><li>one<li>two</ul><table><tr><td>a<td>b</table><pre>if x:
    y</pre>"""
TEXT = "T\nIt is café & tea.\none\ntwo\na b\nif x:\n    y"


@pytest.fixture
async def site(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)

    async def answer(request):
        server.seen.append(str(request.url))
        if "to" in request.query:
            return web.Response(status=302, headers={"Location": request.query["to"]})
        body, kind = {
            "/page": (PAGE.encode(), "text/html; charset=utf-8"),
            "/old": (b"<meta charset=latin1>" + PAGE.encode("latin-1"), "text/html"),
            "/long": (b"word\n" * 20_000, "text/plain"),
            "/deep": (b"<div>" * 150_000, "text/html"),
            "/image": (b"\x89PNG\0", "image/png"),
        }.get(request.path, (None, "text/plain"))
        if request.path == "/huge":
            body = b"x" * (17 << 20)
        if request.path == "/loop":
            return web.Response(status=302, headers={"Location": "/loop"})
        return web.Response(body=body, status=200 if body else 404, headers={"Content-Type": kind})

    async with RawTestServer(answer) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.port}"
        yield server


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1"),
        *("100.64.0.1", "224.0.0.1", "168.63.129.16", "::1", "::", "fe80::1", "fd00::1", "fec0::1"),
        *("::ffff:127.0.0.1", "::10.0.0.1", "64:ff9b::10.0.0.1", "2002:7f00:1::"),
    ],
)
def test_private_addresses(address):
    assert not is_public(address)


@pytest.mark.parametrize("address", ["93.184.216.34", "2606:4700::1", "64:ff9b::93.184.216.34"])
def test_public_addresses(address):
    assert is_public(address)


def test_entries_of_allow_hosts():
    for entry in ("Wiki.Corp", "*.corp", "wiki.corp:80", "10.0.0.0/8", "10.1.2.3"):
        assert is_listed("wiki.corp", 80, "10.1.2.3", [entry])
    assert not is_listed("wiki.corp", 80, "10.1.2.3", ["corp", "wiki.corp:81", "10.9.0.0/16"])


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"])
async def test_loopback_is_refused_before_any_request(box, site, host):
    assert (await box.error("web_fetch", url=f"http://{host}:{site.port}/page")).code == "forbidden"
    assert site.seen == []


async def test_each_redirect_is_checked(box, site):
    box.settings.web_fetch.allow_hosts = [f"localhost:{site.port}"]
    listed = f"http://localhost:{site.port}"
    assert await box.call("web_fetch", url=f"{listed}/?to=/page") == TEXT
    assert (await box.error("web_fetch", url=f"{listed}/?to={site.url}/page")).code == "forbidden"
    assert "not an http" in str(await box.error("web_fetch", url=f"{listed}/?to=file:///a"))


async def test_pages_and_errors(box, site):
    box.settings.web_fetch.allow_hosts = ["127.0.0.1"]
    assert await box.call("web_fetch", url=f"{site.url}/old") == TEXT
    assert await box.call("web_fetch", url=f"{site.url}/long") == "word\n" * 20_000
    assert "page: 2" in await box.shown("web_fetch", url=f"{site.url}/long")
    causes = {"missing": "404", "image": "not text", "huge": "16 MiB", "loop": "redirects"}
    for path, cause in causes.items():
        assert cause in str(await box.error("web_fetch", url=f"{site.url}/{path}"))


async def test_a_page_that_is_slow_to_parse_is_given_up(box, site, monkeypatch):
    monkeypatch.setattr("volery.tools.web.MAX_PARSING_SECONDS", 0.2)
    box.settings.web_fetch.allow_hosts = ["127.0.0.1"]
    assert "deeply nested" in str(await box.error("web_fetch", url=f"{site.url}/deep"))


@pytest.mark.parametrize("scheme", ["http://", ""])
@pytest.mark.parametrize("password", ["pass%20word1", "pass@word1", "pass://word#1"])
async def test_a_proxy_gets_its_password_however_it_is_written(
    box, site, monkeypatch, scheme, password
):
    async def answer(request):
        login = request.headers["Proxy-Authorization"].removeprefix("Basic ")
        return web.Response(body=b64decode(login))

    box.settings.web_fetch.allow_hosts = ["127.0.0.1"]
    async with RawTestServer(answer) as proxy:
        monkeypatch.setenv("HTTP_PROXY", f"{scheme}me:{password}@127.0.0.1:{proxy.port}")
        assert await box.call("web_fetch", url=site.url) == f"me:{unquote(password)}"


async def test_a_proxy_is_used_and_the_guard_still_holds(box, site, monkeypatch):
    async def answer(request):
        return web.Response(text=f"by proxy {request.url}")

    async with RawTestServer(answer) as proxy:
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{proxy.port}")
        assert (await box.error("web_fetch", url=f"{site.url}/page")).code == "forbidden"
        box.settings.web_fetch.allow_hosts = ["127.0.0.1"]
        assert await box.call("web_fetch", url=f"{site.url}/page") == f"by proxy {site.url}/page"
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert await box.call("web_fetch", url=f"{site.url}/page") == TEXT
