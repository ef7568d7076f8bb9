"""Running a command confined by the OS: bubblewrap on Linux, the system sandbox on macOS."""

import asyncio
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

from volery.host.access import Access, Sandbox, access_rules
from volery.host.processes import MAX_OUTPUT_BYTES, Completed, Supervisor, clean_environment
from volery.host.profiles import TMP, access_at, bwrap_arguments, seatbelt_arguments
from volery.records.errors import UsageError

MACOS = sys.platform == "darwin"
MAX_RULES = 1000  # bubblewrap takes 9,000 arguments, and slows down with each mount
SYSTEM_PATH = "/opt/homebrew/bin:/usr/local/bin:/usr/bin:/bin"
NETWORK_VARIABLES = ("http_proxy", "https_proxy", "no_proxy", "ssl_cert_file", "ssl_cert_dir")
INSTALL = "Install bubblewrap, for example with `apt install bubblewrap`."
PERMIT = (
    "It needs unprivileged user namespaces: on Ubuntu, load AppArmor's bwrap-userns-restrict "
    "profile; in a container, use a seccomp profile that permits them."
)


@cache
def system_program(name: str) -> str | None:
    """PATH comes last, as it often leads into the workspace, where a child can plant a program."""
    return shutil.which(name, path=SYSTEM_PATH) or shutil.which(name)


def shell_command(command: str) -> list[str]:
    return [system_program("bash") or "/bin/sh", "-c", command]


async def run_confined(
    supervisor: Supervisor,
    argv: Sequence[str],
    sandbox: Sandbox,
    *,
    env: Mapping[str, str] | None = None,
    input: str = "",
    timeout: float | None = None,
    max_output_bytes: int = MAX_OUTPUT_BYTES,
) -> Completed:
    """`env` adds to a clean environment. Raises UsageError if nothing could be confined."""
    with ExitStack() as stack:
        scratch = TMP  # on Linux, an empty one that is gone with the command
        if MACOS:
            folder = tempfile.TemporaryDirectory(prefix="volery-", ignore_cleanup_errors=True)
            scratch = Path(stack.enter_context(folder)).resolve()
        clean, env = _environment(scratch, sandbox.network), env or {}
        path = env.get("PATH", clean.get("PATH", ""))
        wrapper = await asyncio.to_thread(
            lambda: _wrapper(access_rules(sandbox, path), scratch, sandbox.network)
        )
        # A variable such as LD_PRELOAD would act on the wrapper too, so each is set only inside.
        wrapped = {f"VOLERY_{n}": f"{name}={env[name]}" for n, name in enumerate(env)}
        unwrap = "".join(f'export "${name}"; unset {name}; ' for name in wrapped)
        done = await supervisor.run(
            [*wrapper, "/bin/sh", "-c", f'{unwrap}exec "$@"', "sh", *argv],
            cwd=sandbox.workspace,
            env=clean | wrapped,
            input=input,
            timeout=timeout,
            max_output_bytes=max_output_bytes,
        )
    maybe_unstarted = done.returncode and done.stderr.startswith(("bwrap: ", "sandbox-exec: "))
    if maybe_unstarted and (problem := await confinement_problem()):
        raise UsageError(problem)
    return done


async def confinement_problem() -> str | None:
    """Why commands cannot be confined here, with the remedy. None if they can."""
    try:
        wrapper = _wrapper({}, TMP, network=False)
    except UsageError as error:
        return str(error)
    probe = await asyncio.create_subprocess_exec(
        *wrapper, "/bin/sh", "-c", ":", cwd="/", env={}, stderr=asyncio.subprocess.PIPE
    )
    said = (await probe.communicate())[1].decode(errors="replace").strip()
    remedy = "Run Volery outside any other sandbox." if MACOS else PERMIT
    return f"Commands cannot be confined here ({said}). {remedy}" if probe.returncode else None


def _environment(scratch: Path, network: bool) -> dict[str, str]:
    environment = clean_environment(os.environ) | {"HOME": str(scratch), "TMPDIR": str(scratch)}
    if (rustup := Path.home() / ".rustup").is_dir():
        environment["RUSTUP_HOME"] = str(rustup)
    for name, value in os.environ.items():
        if network and name.lower() in NETWORK_VARIABLES and "@" not in value:  # no passwords
            environment[name] = value
    return environment


def _wrapper(rules: dict[Path, Access], scratch: Path, network: bool) -> list[str]:
    if len(rules) > MAX_RULES:
        raise UsageError(
            f"The workspace has over {MAX_RULES:,} secret files and repositories to protect. "
            "Use a smaller folder as the workspace."
        )
    if MACOS:
        return ["/usr/bin/sandbox-exec", *seatbelt_arguments(rules, scratch, network)]
    if (bwrap := system_program("bwrap")) is None:
        raise UsageError(f"Commands cannot be confined here. {INSTALL}")
    sockets = {
        path: Access.NONE for path in _sockets() if access_at(path, rules) is not Access.NONE
    }
    return [bwrap, *bwrap_arguments(rules | sockets, network)]


def _sockets() -> Iterator[Path]:
    """A Unix socket can be connected to even on a read-only mount."""
    with suppress(OSError):
        rows = (row.split(None, 7) for row in Path("/proc/net/unix").read_bytes().splitlines())
        for name in {row[7] for row in rows if len(row) == 8 and row[7].startswith(b"/")}:
            with suppress(OSError):
                path = Path(os.fsdecode(name)).resolve()
                if path.is_socket() and path.parts[1] != "dev":
                    yield path
