import asyncio
import os
import sys
from collections.abc import Iterator
from contextlib import AsyncExitStack
from pathlib import Path

import click
import msgspec

from volery.cli.closing import describe
from volery.cli.launch import PAUSED, on_ending_signals, with_gateway
from volery.cli.options import grant_options
from volery.cli.terminal import print_text, say
from volery.config.loading import load_settings
from volery.gateway.gateway import Gateway, new_header
from volery.records.errors import UsageError
from volery.records.swarms import Grant, Header, SwarmKind, SwarmStatus
from volery.records.tilde import expanded
from volery.tools.policy import check_grants

_WHERE_IT_GOES = {"claude": "Run this command.", "codex": "Add this to ~/.codex/config.toml."}


@click.command("mcp")
@click.option("--session", "--id", "key", metavar="KEY", help="Take up this swarm, or make it.")
@click.option(
    "--print-setup",
    "client",
    type=click.Choice(list(_WHERE_IT_GOES), case_sensitive=False),
    help="Print how to add this server, with these flags, to a coding CLI.",
)
@grant_options
@with_gateway
async def command(gateway: Gateway, key: str | None, client: str | None, grant: Grant) -> int:
    """Serve the parent tools over MCP, on standard input and output."""
    settings = load_settings(grant.config, gateway.environ)
    check_grants(grant.allow or (), settings.mcp_servers)
    header = new_header(key and key.removeprefix("swarm:"), SwarmKind.MCP, "MCP on stdio", grant)
    is_stored = gateway.archive.has(header.id)
    if is_stored and gateway.archive.header(header.id).kind is not SwarmKind.MCP:
        raise UsageError(f"`volery mcp` did not begin {header.id}. Choose another --session.")
    if not client:
        return await _serve(gateway, header, is_stored)
    from volery.mcp.setup import setup_for

    async with gateway.rehearse(grant):  # a mistake would otherwise be saved in the client
        pass
    line = [str(Path(sys.argv[0]).absolute()), "mcp", *_flags(grant, key)]
    say(_WHERE_IT_GOES[client])
    print_text(setup_for(client, line, settings, gateway.environ))
    return 0


async def _serve(gateway: Gateway, header: Header, is_stored: bool) -> int:
    from mcp.server.stdio import stdio_server

    from volery.mcp.connection import serve
    from volery.mcp.lead import lead_offers
    from volery.mcp.parent import Parent
    from volery.mcp.stdio import limited_input

    parent, signalled = Parent(gateway, header), asyncio.Event()
    claims = AsyncExitStack()
    offers = await claims.enter_async_context(lead_offers(gateway))

    async def exit_on_signal() -> None:
        await signalled.wait()
        await asyncio.gather(parent.hold.aclose(), claims.aclose())
        # The SDK reads its input on a thread, which nothing but the client can wake.
        os._exit(_last_words(gateway, header.id))

    on_ending_signals(lambda _: signalled.set())
    if is_stored:
        await parent.hold.take_up()
    exiting = asyncio.create_task(exit_on_signal())
    try:
        async with claims, stdio_server(limited_input()) as (incoming, outgoing):
            await serve(parent, incoming, outgoing, offers)
    except* OSError as lost:  # as when the client goes away without closing our input first
        say(f"volery: Cannot reach the client: {lost.exceptions[0]}")
        sys.unraisablehook = lambda _: None  # the SDK's files fail again as they are freed
    exiting.cancel()
    return _last_words(gateway, header.id)


def _last_words(gateway: Gateway, swarm_id: str) -> int:
    if not gateway.archive.has(swarm_id):
        return 0
    summary = gateway.archive.summary(swarm_id)
    say(describe(gateway.archive, summary))
    return PAUSED if summary.status is SwarmStatus.PAUSED else 0


def _flags(grant: Grant, key: str | None) -> Iterator[str]:
    """With absolute paths, since the client starts the server from any folder."""
    for name, value in (msgspec.structs.asdict(grant) | {"session": key}).items():
        if value is None:
            continue
        if name in ("workspace", "config"):
            value = expanded(value).resolve()
        elif name == "wait_for_reset":
            value = f"{value:.0f}s"
        elif isinstance(value, tuple):
            value = ",".join(value)
        yield f"--{name.replace('_', '-')}={value}"
