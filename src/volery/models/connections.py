"""The one HTTP session of all models, and the proxy and CA variables that apply to it."""

import ssl
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from ipaddress import ip_address, ip_network

import aiohttp
from yarl import URL

from volery.records.errors import Fault, ModelError

CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
CONNECT_SECONDS = 30


def proxy_for(url: URL, environ: Mapping[str, str]) -> str | None:
    """Decided once for a model: aiohttp's `trust_env` would ask a thread on every request."""

    def variable(name: str) -> str:
        return environ.get(name, environ.get(name.upper(), "")).strip()

    proxy = variable(f"{url.scheme}_proxy") or variable("all_proxy")
    exempt = [entry.strip() for entry in variable("no_proxy").split(",")]
    if not proxy or "*" in exempt or url.host == "localhost":
        return None
    with suppress(ValueError):
        address = ip_address(url.host or "")
        if address.is_loopback:
            return None
        for entry in exempt:
            with suppress(ValueError):
                if address in ip_network(entry, strict=False):
                    return None
    bypass = urllib.request.proxy_bypass_environment  # type: ignore[attr-defined]
    if bypass(f"{url.host}:{url.port}", {"no": ",".join(exempt)}):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def avoid_stale_reuse(response: aiohttp.ClientResponse) -> None:
    """llama.cpp promises to keep a connection, and then drops it just after the stream."""
    protocol = response.connection.protocol if response.connection else None
    if protocol is not None and response.headers.get("Server") == "llama.cpp":
        protocol.force_close()


class Connections:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self.environ = environ
        self._session: aiohttp.ClientSession | None = None

    @property
    def session(self) -> aiohttp.ClientSession:
        if self._session is None:
            self._session = aiohttp.ClientSession(
                # The scheduler alone decides how many requests are in flight.
                connector=aiohttp.TCPConnector(limit=0, ttl_dns_cache=60),
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"User-Agent": "volery", "Content-Type": "application/json"},
            )
        return self._session

    @cached_property
    def tls(self) -> ssl.SSLContext:
        name = next((name for name in CA_VARIABLES if self.environ.get(name)), "")
        file, folder = self.environ.get(name), self.environ.get("SSL_CERT_DIR") or None
        try:
            return ssl.create_default_context(cafile=file, capath=folder)
        except OSError as error:
            message = f"cannot load the certificates that {name or 'SSL_CERT_DIR'} names: {error}"
            raise ModelError(message, Fault.UNAVAILABLE) from None

    async def aclose(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()
