"""Which proxy and which certificate authorities the environment names."""

import re
import ssl
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_SCHEME = re.compile(r"\w+://")


def proxy_for(url: str, environ: Mapping[str, str]) -> str | None:
    def variable(name: str) -> str:
        return environ.get(name, environ.get(name.upper(), "")).strip()

    parts = urlsplit(url)
    proxy = variable(f"{parts.scheme}_proxy") or variable("all_proxy")
    exempt = [entry.strip() for entry in variable("no_proxy").split(",")]
    if not proxy or "*" in exempt or parts.hostname == "localhost":
        return None
    with suppress(ValueError):
        address = ip_address(parts.hostname or "")
        if address.is_loopback:
            return None
        for entry in exempt:
            with suppress(ValueError):
                if address in ip_network(entry, strict=False):
                    return None
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    port = parts.port or (443 if parts.scheme == "https" else 80)
    if proxy_bypass_environment(f"{parts.hostname}:{port}", {"no": ",".join(exempt)}):
        return None
    return proxy


def split_login(proxy: str) -> tuple[str, str]:
    """A proxy's bare address, and its `user:password`, which people seldom escape."""
    scheme = found[0] if (found := _SCHEME.match(proxy)) else "http://"
    login, _, place = proxy.removeprefix(scheme).rpartition("@")
    return scheme + place, login


def authorities(environ: Mapping[str, str]) -> tuple[str | None, str | None]:
    """A file and a folder of trusted certificates."""
    file = next(filter(None, map(environ.get, CA_VARIABLES)), None)
    folder = environ.get("SSL_CERT_DIR") or None
    if file or folder:
        return file, folder
    # Given both, libcurl would parse the file anew for each connection.
    system = ssl.get_default_verify_paths()
    return system.cafile, None if system.cafile else system.capath
