"""Fetching a page as text, for `web_fetch`."""

import asyncio
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from volery.host.network import split_login
from volery.host.processes import Supervisor
from volery.records.errors import ToolError
from volery.tools.addresses import GuardedResolver
from volery.tools.sizes import MAX_BYTES, too_large

MAX_SECONDS = 60
MAX_PARSING_SECONDS = 20
MAX_REDIRECTS = 10
MAX_TAGS = 200_000
REDIRECTS = (301, 302, 303, 307, 308)
HTML_TEXT = Path(__file__).with_name("html_text.py")


async def fetch_text(address: str, allow_hosts: Sequence[str], supervisor: Supervisor) -> str:
    guard = GuardedResolver(allow_hosts)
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


def _proxy_for(url: URL) -> URL | None:
    proxy = getproxies().get(url.scheme)
    if proxy is None or proxy_bypass(url.host_port_subcomponent or ""):
        return None
    address, login = split_login(proxy.strip())
    user, _, password = map(unquote, login.partition(":"))
    return URL(address).with_user(user or None).with_password(password or None)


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
