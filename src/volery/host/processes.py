"""Subprocesses that end with their owner, even when the owner gets kill -9."""

import asyncio
import fcntl
import marshal
import os
import signal
import socket
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import (
    AsyncExitStack,
    ExitStack,
    aclosing,
    asynccontextmanager,
    contextmanager,
    suppress,
)
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE

from volery.host.forking import fork_supervisor

MAX_OUTPUT_BYTES = 8 << 20
MAX_LINE_BYTES = 64 << 20
GRACE_SECONDS = 0.2
"""Between SIGTERM and SIGKILL. It is spent only on what is slow to go."""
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


class Process:
    """A command that runs. It has those of its streams that were asked for as PIPE."""

    def __init__(self, lifeline: socket.socket) -> None:
        self.stdin: asyncio.StreamWriter | None = None
        self.stdout: asyncio.StreamReader | None = None
        self.stderr: asyncio.StreamReader | None = None
        self.returncode: int | None = None
        self._lifeline = lifeline
        self._start_errno: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self._ended = asyncio.create_task(self._listen())

    async def start(self, argv: list[str], env: dict[str, str], cwd: str, grace: float) -> None:
        order = marshal.dumps((argv, env, cwd, grace))
        await asyncio.get_running_loop().sock_sendall(self._lifeline, order)
        if not (answer := await asyncio.shield(self._start_errno)):
            raise OSError(0, "Cannot be started", argv[0])
        if errno := ord(answer):
            can_enter = os.access(f"{cwd}/.", os.X_OK)
            raise OSError(errno, os.strerror(errno), argv[0] if can_enter else cwd)

    async def wait(self) -> int:
        """Until the command and all that it started are dead."""
        return await asyncio.shield(self._ended)

    async def communicate(self) -> tuple[bytes, bytes]:
        assert self.stdout and self.stderr
        out, err, _ = await asyncio.gather(self.stdout.read(), self.stderr.read(), self.wait())
        return out, err

    def kill(self) -> None:
        with suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)

    async def aclose(self) -> None:
        self.kill()
        try:
            await self.wait()
        finally:
            await self._ended  # even when cancelled again: the caller counts on its being dead

    async def _listen(self) -> int:
        """Its supervisor says nothing if it was itself killed."""
        self._start_errno.set_result(await self._receive(1))
        self.returncode = int(await self._receive(16) or -signal.SIGKILL)
        return self.returncode

    async def _receive(self, size: int) -> bytes:
        with suppress(ConnectionError):
            return await asyncio.get_running_loop().sock_recv(self._lifeline, size)
        return b""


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
        grace: float = GRACE_SECONDS,
    ) -> AsyncIterator[Process]:
        """Runs `argv` until the block is left. Raises OSError if it cannot be started.

        `env` is the whole environment, by default a clean one.
        """
        env = clean_environment(os.environ) if env is None else dict(env)
        async with AsyncExitStack() as ours:
            with ExitStack() as theirs:
                lifeline, far_end = _connection(ours, theirs)
                streams = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
                pipes = {}
                for name, stream in streams.items():
                    if stream == PIPE:
                        pipes[name], streams[name] = _connection(ours, theirs)
                    elif stream == DEVNULL:
                        streams[name] = os.open(os.devnull, os.O_RDWR)
                        theirs.callback(os.close, streams[name])
                # Locked here and handed over, so that no supervisor ever runs without the lock.
                lock = theirs.enter_context(self._shared_lock())
                fork_supervisor([far_end, lock, *streams.values()])
            process = await ours.enter_async_context(aclosing(Process(lifeline)))
            await process.start([*map(str, argv)], env, str((cwd or Path()).absolute()), grace)
            for name, pipe in pipes.items():
                reader, writer = await asyncio.open_connection(sock=pipe, limit=MAX_LINE_BYTES)
                ours.callback(_drop, writer)
                setattr(process, name, writer if name == "stdin" else reader)
            yield process

    async def run(
        self,
        argv: Sequence[str | Path],
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        input: str | bytes = b"",
        timeout: float | None = None,
        max_output_bytes: int = MAX_OUTPUT_BYTES,
        grace: float = GRACE_SECONDS,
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
                argv, cwd=cwd, env=env, stdin=stdin, stdout=stdout, stderr=stderr, grace=grace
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


def _connection(ours: AsyncExitStack, theirs: ExitStack) -> tuple[socket.socket, int]:
    near, far = socket.socketpair()
    near.setblocking(False)
    far.setblocking(True)  # whatever socket.setdefaulttimeout says
    return ours.enter_context(near), theirs.enter_context(far).fileno()


def _drop(writer: asyncio.StreamWriter) -> None:
    """Without waiting for anyone to read what is left."""
    if writer.transport.get_write_buffer_size():
        writer.transport.abort()
    writer.close()


class _Capture:
    """The start and the end of a stream."""

    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._start, self._end = bytearray(), bytearray()
        self.dropped = 0

    @contextmanager
    def pipe(self) -> Iterator[int]:
        """A stream that `spawn` makes is a socket, on which `echo >/dev/stderr` fails."""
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
            chunk = os.read(reader, 1 << 20)  # the most that a pipe holds
            room = self._half - len(self._start)
            self._start += chunk[:room]
            self._end += chunk[room:]
            self.dropped += max(0, len(self._end) - self._half)
            del self._end[: -self._half]

    def text(self) -> str:
        gap = f"\n[{self.dropped:,} bytes left out]\n".encode() if self.dropped else b""
        return (self._start + gap + self._end).decode(errors="replace")
