import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

import click

from volery.accounts.picking import Wish, ranked
from volery.accounts.pool import Pool
from volery.cli.launch import FAILED, with_gateway
from volery.cli.options import config_option, duration, json_option, words
from volery.cli.terminal import elapsed, one_line, print_json, print_table, print_text, say
from volery.config.loading import load_settings
from volery.gateway.accounts import open_pool, standings
from volery.gateway.gateway import Gateway
from volery.records.capacity import Standing
from volery.records.display import bar
from volery.records.errors import UsageError

_BAR_CELLS = 20
holder_option = click.option("--holder", required=True, help="Your name for the lease.")


def shared_options(command: Callable[..., None]) -> Callable[..., None]:
    return config_option(json_option(command))


@click.group("accounts", invoke_without_command=True)
@shared_options
@click.pass_context
def command(context: click.Context, config: str | None, as_json: bool) -> None:
    """Show what is left of each account. Pick, lease or release one for another tool."""
    if context.invoked_subcommand:
        context.default_map = {context.invoked_subcommand: {"config": config, "as_json": as_json}}
    else:
        _list(config, as_json)


@with_gateway
async def _list(gateway: Gateway, config: str | None, as_json: bool) -> None:
    listed = standings(load_settings(config, gateway.environ), gateway.environ, gateway.home)
    if as_json:
        print_json(listed)
    elif listed:
        header = ["ACCOUNT", "VENDOR", "FREE", "VERDICT", "WINDOW", "RESETS", "SOURCE", "LEASES"]
        print_table([header, *map(_row, listed)])
    else:
        say('No accounts yet. Declare them under "accounts" in the settings.')


@command.command()
@click.option("--pool", "names", type=words, metavar="A,B", help="Only among these.")
@click.option("--exclude", type=words, default="", metavar="A,B", help="Never these.")
@click.option("--exclude-vendor", type=words, default="", metavar="V,W", help="Nor these vendors.")
@shared_options
@with_gateway
async def pick(
    gateway: Gateway,
    names: tuple[str, ...] | None,
    exclude: tuple[str, ...],
    exclude_vendor: tuple[str, ...],
    config: str | None,
    as_json: bool,
) -> int | None:
    """Name the account with the most room. Fails if all are critical."""
    with _pool(gateway, config, names) as pool:
        keys = {pool.directory.named(name).key for name in exclude}
        vendors = {vendor.casefold() for vendor in exclude_vendor}
        allowed = [
            a for a in pool.accounts if a.key not in keys and a.vendor.casefold() not in vendors
        ]
        best = ranked(map(pool.standing, allowed), Wish())[:1]
    if not best or best[0].is_pressed:
        say("volery: No account has room.")
        return FAILED
    print_json(best[0]) if as_json else print_text(best[0].name)
    return None


@command.command()
@click.argument("name")
@holder_option
@click.option("--ttl", type=duration, default="1h", metavar="1h", help="It expires after this.")
@click.option("--exclusive/--shared", default=None, help="[default: exclusive for a Codex home]")
@shared_options
@with_gateway
async def lease(
    gateway: Gateway,
    name: str,
    holder: str,
    ttl: float,
    exclusive: bool | None,
    config: str | None,
    as_json: bool,
) -> int | None:
    """Take or renew a lease. Fails if it is exclusive, and another holder has one that is."""
    if not ttl or not holder.strip() or not holder.isprintable():
        raise UsageError("A lease needs a --holder of plain text, and a --ttl above 0.")
    with _pool(gateway, config, [name]) as pool:
        [account] = pool.accounts
        exclusive = account.has_one_writer if exclusive is None else exclusive
        held = pool.ledger.take(account.key, holder, exclusive=exclusive, seconds=ttl)
    if held.holder != holder or held.lock:
        say(f"volery: {account.name} is leased to {held.holder}.")
        return FAILED
    told = {"account": account.name, "holder": holder, "exclusive": exclusive}
    print_json(told | {"expiresAt": held.expires_at}) if as_json else print_text(account.name)
    return None


@command.command()
@click.argument("name")
@holder_option
@shared_options
@with_gateway
async def release(
    gateway: Gateway, name: str, holder: str, config: str | None, as_json: bool
) -> int | None:
    """End a lease. Fails if this holder has none."""
    with _pool(gateway, config, [name]) as pool:
        was_held = pool.ledger.release(pool.accounts[0].key, holder)
    if as_json:
        print_json({"released": was_held})
    if not was_held:
        say(f"volery: {holder} has no lease of {name}.")
    return None if was_held else FAILED


def _pool(
    gateway: Gateway, config: str | None, names: Sequence[str] | None
) -> AbstractContextManager[Pool]:
    return open_pool(load_settings(config, gateway.environ), gateway.environ, gateway.home, names)


def _row(standing: Standing) -> list[str]:
    free, resets_at = standing.headroom_pct, standing.resets_at
    gauge = bar(round((free or 0) * _BAR_CELLS / 100), _BAR_CELLS)
    gauge += ("?" if free is None else f"{free:.0f}%").rjust(5)
    resets = ""
    if resets_at:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(resets_at))
        resets = f"{when} (in {elapsed(resets_at - time.time())})"
    return [
        *(one_line(standing.name), one_line(standing.vendor), gauge, standing.verdict),
        *(one_line(standing.binding_window or ""), resets, standing.source or ""),
        str(standing.leases),
    ]
