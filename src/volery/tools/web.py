"""Fetching a page for `web_fetch`, from public addresses only."""

import asyncio
import ipaddress
import os
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp.abc import ResolveResult
from yarl import URL

from volery.host.processes import Supervisor
from volery.records.errors import ToolError
from volery.tools.define import MAX_BYTES, too_large

MAX_SECONDS = 60
MAX_PARSING_SECONDS = 20
MAX_REDIRECTS = 10
MAX_TAGS = 200_000
REDIRECTS = (301, 302, 303, 307, 308)
NAT64 = ipaddress.ip_network("64:ff9b::/96")
# Python counts these as global, but one is Azure's host agent and the other is never routed.
NOT_PUBLIC = (ipaddress.ip_network("168.63.129.16/32"), ipaddress.ip_network("192.0.0.0/24"))
HTML_TEXT = Path(__file__).with_name("html_text.py")


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        inner = ipaddress.IPv4Address(ip.packed[-4:]) if ip in NAT64 else None
        if inner := inner or ip.ipv4_mapped or ip.sixtofour:
            return is_public(str(inner))
        if ip.is_site_local:
            return False
    special = ip.is_multicast or ip.is_reserved or any(ip in net for net in NOT_PUBLIC)
    return ip.is_global and not special


def is_listed(host: str, port: int, address: str, allow_hosts: Sequence[str]) -> bool:
    """An entry is a name, perhaps with `*` or a port, or an address or a range of them."""
    for entry in allow_hosts:
        with suppress(ValueError):
            if ipaddress.ip_address(address) in ipaddress.ip_network(entry, strict=False):
                return True
        if any(fnmatchcase(name.lower(), entry.lower()) for name in (host, f"{host}:{port}")):
            return True
    return False


class _Guard(aiohttp.ThreadedResolver):
    """The addresses that were checked are those connected to: a second lookup could differ."""

    def __init__(self, allow_hosts: Sequence[str]) -> None:
        super().__init__()
        self._allow_hosts = allow_hosts
        self._checked: dict[tuple[str, int], list[ResolveResult]] = {}

    async def check(self, url: URL, *, proxied: bool) -> None:
        host, port = url.raw_host, url.port
        if url.scheme not in ("http", "https") or not host or port is None:
            raise ToolError(f"{url} is not an http or https address.", "invalid_arguments")
        try:
            found = await super().resolve(host, port, socket.AF_UNSPEC)
            addresses = [result["host"] for result in found]
        except socket.gaierror:
            found = []
            try:
                addresses = [str(ipaddress.ip_address(host))]
            except ValueError:
                if not proxied or "." not in host.rstrip("."):
                    raise ToolError(f"The host {host} is not known.") from None
                addresses = []  # behind some proxies, only the proxy can look up public names
        for address in addresses:
            if not is_public(address) and not is_listed(host, port, address, self._allow_hosts):
                raise ToolError(
                    f"{host} is a private or local address. "
                    "The operator can list it in tools.webFetch.allowHosts.",
                    "forbidden",
                )
        self._checked[host.rstrip("."), port] = found

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        checked = self._checked.get((host.rstrip("."), port))
        return await super().resolve(host, port, family) if checked is None else checked


async def fetch_text(address: str, allow_hosts: Sequence[str], supervisor: Supervisor) -> str:
    guard = _Guard(allow_hosts)
    connector = aiohttp.TCPConnector(resolver=guard, use_dns_cache=False)
    try:
        # Not `trust_env`, which would also send the passwords in ~/.netrc.
        async with asyncio.timeout(MAX_SECONDS), aiohttp.ClientSession(connector=connector) as http:
            url = URL(address.strip())
            for _ in range(MAX_REDIRECTS + 1):
                proxy = _proxy_for(url)
                await guard.check(url, proxied=proxy is not None)
                async with http.get(
                    url, proxy=proxy, allow_redirects=False, headers={"User-Agent": "volery"}
                ) as response:
                    if response.status not in REDIRECTS or "Location" not in response.headers:
                        return await _text_of(response, supervisor)
                    url = url.join(URL(response.headers["Location"]))
    except TimeoutError:
        raise ToolError(f"{address} took over {MAX_SECONDS} s.", "timeout") from None
    except aiohttp.ClientResponseError as error:  # printed whole, it shows a proxy's password
        raise ToolError(f"Cannot fetch {address}: {error.status} {error.message}") from None
    except (aiohttp.ClientError, ValueError, LookupError) as error:
        raise ToolError(f"Cannot fetch {address}: {error}") from None
    raise ToolError(f"{address} redirects more than {MAX_REDIRECTS} times.")


def _proxy_for(url: URL) -> str | None:
    proxy = getproxies().get(url.scheme)
    if proxy is None or proxy_bypass(url.host_port_subcomponent or ""):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


async def _text_of(response: aiohttp.ClientResponse, supervisor: Supervisor) -> str:
    if response.status >= 400:
        raise ToolError(f"{response.url} answered {response.status} {response.reason}.")
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > MAX_BYTES:
            raise too_large(str(response.url))
    if "html" in response.content_type:
        return await _from_html(bytes(body), response, supervisor)
    text = body.decode(response.charset or "utf-8", "replace")
    if "\0" in text or response.content_type == "application/pdf":
        raise ToolError(f"{response.url} is {response.content_type}, not text.")
    return text.removeprefix("\ufeff")


async def _from_html(page: bytes, response: aiohttp.ClientResponse, supervisor: Supervisor) -> str:
    if page.count(b"<") > MAX_TAGS:
        raise ToolError(f"{response.url} has over {MAX_TAGS:,} tags.", "too_large")
    done = await supervisor.run(
        [sys.executable, "-P", HTML_TEXT, *(["--decoded"] if response.charset else [])],
        env={"PYTHONPATH": os.pathsep.join(filter(os.path.isabs, sys.path))},
        input=page.decode(response.charset, "replace") if response.charset else page,
        timeout=MAX_PARSING_SECONDS,
        max_output_bytes=MAX_BYTES,
    )
    if done.returncode or done.truncated:
        raise ToolError(f"{response.url} is too large or too deeply nested to read.", "too_large")
    return done.stdout
