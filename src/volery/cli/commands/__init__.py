"""Each module here is one command, imported only when it is called."""

import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import NoReturn

import click

from volery.cli.launch import BAD_USAGE, FAILED, PAUSED
from volery.cli.terminal import one_line, say
from volery.records.errors import Paused, Refused, UsageError, VoleryError


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            raise click.NoSuchCommand(cmd_name, possibilities=self.list_commands(ctx), ctx=ctx)
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="volery")
def _volery() -> None:
    """Run durable swarms of LLM agents from ordinary code."""


def dispatch() -> NoReturn:
    """Runs the command that the arguments name, and raises SystemExit."""
    try:
        with _mistakes_named():
            _volery.main(prog_name="volery")
    except VoleryError as error:
        say(f"volery: {error}")
        if isinstance(error, UsageError | Refused):
            sys.exit(BAD_USAGE)
        sys.exit(PAUSED if isinstance(error, Paused) else FAILED)


@contextmanager
def _mistakes_named() -> Iterator[None]:
    """Words for the errors that can turn up wherever an argument or a path is used."""
    try:
        for argument in sys.argv[1:]:
            argument.encode()
        yield
    except UnicodeEncodeError as error:
        raise UsageError(f"{error.object[:200]!r} is not UTF-8 text.") from None
    except OSError as error:
        place = f"{one_line(str(error.filename))}: " if error.filename else ""
        raise VoleryError(f"{place}{error.strerror or repr(error)}.") from None
    except RuntimeError as error:
        if "home directory" not in str(error):  # pathlib has no class for it
            raise
        raise UsageError(
            "A path begins with ~, but there is no such home. Write it in full, or set HOME."
        ) from None
