"""The addresses that `web_fetch` may connect to: public ones, and those that the operator lists."""

import ipaddress
import socket
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

import aiohttp
from aiohttp.abc import ResolveResult
from yarl import URL

from volery.records.errors import ToolError

NAT64 = ipaddress.ip_network("64:ff9b::/96")
# Python counts these as global, but one is Azure's host agent and the other is never routed.
NOT_PUBLIC = (ipaddress.ip_network("168.63.129.16/32"), ipaddress.ip_network("192.0.0.0/24"))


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


class GuardedResolver(aiohttp.ThreadedResolver):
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
