"""Subprocesses that end with their owner, even when the owner gets kill -9."""

import asyncio
import fcntl
import marshal
import os
import socket
import sys
import tempfile
from asyncio.subprocess import DEVNULL, PIPE, Process, SubprocessStreamProtocol
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

SUPERVISE = Path(__file__).with_name("supervise.py")
MAX_OUTPUT_BYTES = 8 << 20
MAX_LINE_BYTES = 64 << 20
HARMLESS_VARIABLES = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ")


def clean_environment(environ: Mapping[str, str]) -> dict[str, str]:
    """What any program needs, and no key."""
    return {name: environ[name] for name in HARMLESS_VARIABLES if name in environ}


async def lock_exclusively(descriptor: int) -> None:
    while True:
        try:
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            await asyncio.sleep(0.02)  # a thread that blocks could not be cancelled


@dataclass(frozen=True, slots=True)
class Completed:
    returncode: int
    stdout: str
    stderr: str
    timed_out: bool = False
    truncated: bool = False
    """A stream passed its limit, so its middle is left out."""


class Supervisor:
    """Starts the subprocesses of one swarm, each under `supervise.py`."""

    def __init__(self, lock_path: Path) -> None:
        self._lock_path = lock_path

    async def wait_for_orphans(self) -> None:
        """Returns once all that an earlier owner started is dead. Call it before any spawn."""
        with suppress(FileNotFoundError), self._lock_path.open("rb") as lock:
            await lock_exclusively(lock.fileno())

    @asynccontextmanager
    async def spawn(
        self,
        argv: Sequence[str | Path],
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        stdin: int = DEVNULL,
        stdout: int = PIPE,
        stderr: int = PIPE,
    ) -> AsyncIterator[Process]:
        """Runs `argv` until the block is left. Raises OSError if it cannot be started.

        `env` is the whole environment, by default a clean one. The process's `pid` is that of its
        supervisor, which passes on SIGTERM, SIGINT and SIGHUP, and exits as the command does.
        """
        loop = asyncio.get_running_loop()
        env = clean_environment(os.environ) if env is None else dict(env)
        lifeline, far_end = socket.socketpair()
        with lifeline:
            lifeline.setblocking(False)
            # Locked here and inherited, so that no supervisor ever runs without the lock.
            with far_end, self._shared_lock() as lock:
                inherited = (far_end.fileno(), lock)
                transport, protocol = await loop.subprocess_exec(
                    lambda: SubprocessStreamProtocol(MAX_LINE_BYTES, loop),
                    *(sys.executable, "-I", "-S", str(SUPERVISE), *map(str, inherited)),
                    cwd=cwd,
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    pass_fds=inherited,
                    start_new_session=True,
                )
            process = _Supervised(transport, protocol, lifeline)
            try:
                await loop.sock_sendall(lifeline, marshal.dumps((list(map(str, argv)), env)))
                answer = await loop.sock_recv(lifeline, 1)
                if answer != b"\0":
                    cause = os.strerror(answer[0]) if answer else "Cannot be started"
                    raise OSError(answer[0] if answer else 0, cause, str(argv[0]))
                yield process
            finally:
                await process.end()

    async def run(
        self,
        argv: Sequence[str | Path],
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        input: str | bytes = b"",
        timeout: float | None = None,
        max_output_bytes: int = MAX_OUTPUT_BYTES,
    ) -> Completed:
        """Runs `argv` to its end, or for `timeout` seconds."""
        out, err = _Capture(max_output_bytes), _Capture(max_output_bytes)
        timed_out = False
        with ExitStack() as stack:
            stdin = DEVNULL
            if input:
                file = stack.enter_context(tempfile.TemporaryFile())
                file.write(input.encode() if isinstance(input, str) else input)
                file.seek(0)
                stdin = file.fileno()
            stdout, stderr = stack.enter_context(out.pipe()), stack.enter_context(err.pipe())
            async with self.spawn(
                argv, cwd=cwd, env=env, stdin=stdin, stdout=stdout, stderr=stderr
            ) as process:
                try:
                    async with asyncio.timeout(timeout):
                        await process.wait()
                except TimeoutError:
                    timed_out = True
        truncated = bool(out.dropped or err.dropped)
        return Completed(await process.wait(), out.text(), err.text(), timed_out, truncated)

    @contextmanager
    def _shared_lock(self) -> Iterator[int]:
        self._lock_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._lock_path.open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)
            yield lock.fileno()


class _Supervised(Process):
    def __init__(
        self,
        transport: asyncio.SubprocessTransport,
        protocol: SubprocessStreamProtocol,
        lifeline: socket.socket,
    ) -> None:
        super().__init__(transport, protocol, asyncio.get_running_loop())
        self._pipes = [pipe for n in range(3) if (pipe := transport.get_pipe_transport(n))]
        self._lifeline = lifeline

    def kill(self) -> None:
        """A real SIGKILL would end the supervisor and spare the command."""
        with suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)

    async def end(self) -> None:
        self.kill()
        for pipe in self._pipes:
            pipe.close()  # asyncio would wait until someone had read them to the end
        ended = asyncio.ensure_future(self.wait())
        try:
            await asyncio.shield(ended)
        finally:
            await ended  # even when cancelled again: the caller counts on the command being dead


class _Capture:
    """The start and the end of a stream."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._kept = bytearray()
        self.dropped = 0

    @contextmanager
    def pipe(self) -> Iterator[int]:
        """uvloop's own "pipes" are sockets, on which `echo >/dev/stderr` fails."""
        loop = asyncio.get_running_loop()
        reader, writer = os.pipe()
        os.set_blocking(reader, False)
        loop.add_reader(reader, self._read, reader)
        try:
            yield writer
        finally:
            loop.remove_reader(reader)
            self._read(reader)
            os.close(reader)
            os.close(writer)

    def _read(self, reader: int) -> None:
        with suppress(BlockingIOError):
            self._kept += os.read(reader, 1 << 20)  # the most that a pipe holds
        if (excess := len(self._kept) - self._limit) > 0:
            del self._kept[self._limit // 2 : self._limit // 2 + excess]
            self.dropped += excess

    def text(self) -> str:
        gap = f"\n[{self.dropped:,} bytes left out]\n".encode() if self.dropped else b""
        half = self._limit // 2
        return (self._kept[:half] + gap + self._kept[half:]).decode(errors="replace")
