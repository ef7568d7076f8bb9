"""Carries a report to the gateway and its answer back, in pieces that Temporal will take.

Each piece is one activity. The line is named for the run of the attempt's own activity, so a worker
that Temporal has given up on finds nobody at the other end.
"""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import count

import msgspec
import zstandard

from volery.harnesses.remote.server import Lost, Say, Server
from volery.harnesses.remote.wire import Answer, Claim, Report, check_size
from volery.records.errors import UsageError

_PIECE_BYTES = 500_000  # Temporal warns from 512 KiB, and refuses from 2 MiB


class Frame(msgspec.Struct):
    line: str
    exchange: int
    number: int
    """From `pieces` on, it carries nothing and asks for more of the answer."""
    pieces: int
    data: bytes


class Piece(msgspec.Struct):
    pieces: int = 0
    data: bytes = b""
    again: bool = False
    """A gateway that restarted has not seen the earlier frames."""
    refused: bool = False


class WorkerEnd:
    def __init__(self, server: Server, queue: str, line: str, say: Say) -> None:
        self._server, self._queue, self._line, self._say = server, queue, line, say
        self._exchanges = count()

    async def send(self, report: Report) -> Answer:
        """One at a time. Raises Lost if the gateway will not hear of it, or stays away."""
        profile, pieces = self._server.profile, _split(report)
        # Until it has claimed the attempt, a worker has nothing to lose by giving up.
        is_claim = isinstance(report.ask, Claim)
        patience = profile.heartbeat_seconds if is_claim else profile.patience_seconds
        exchange, number = next(self._exchanges), 0
        got: list[bytes] = []
        while True:
            data = pieces[number] if number < len(pieces) else b""
            frame = Frame(self._line, exchange, number, len(pieces), data)
            piece = await self._carry(frame, patience)
            if piece.refused:
                raise Lost("The gateway no longer runs it here.")
            number, got = (0, []) if piece.again else (number + 1, got)
            if piece.pieces:
                got.append(piece.data)
                if len(got) == piece.pieces:
                    return msgspec.json.decode(_join(got), type=Answer)

    async def _carry(self, frame: Frame, patience: float) -> Piece:
        id, data = f"{frame.line}/{frame.exchange}/{frame.number}", msgspec.msgpack.encode(frame)
        handle = await self._server.start(
            self._queue, id, data, self._say, patience=patience, retry=True
        )
        return msgspec.msgpack.decode(await self._server.result(handle, self._say), type=Piece)


class GatewayEnd:
    """Hears each report once, however often its frames arrive."""

    def __init__(self, hear: Callable[[Report], Awaitable[Answer | None]]) -> None:
        self._hear = hear
        self._exchange: float = -1
        self._got: dict[int, bytes] = {}
        self._answer: asyncio.Task[list[bytes]] | None = None

    async def take(self, frame: Frame) -> Piece:
        if frame.exchange > self._exchange:
            await self._move_to(frame.exchange)
        if frame.exchange < self._exchange:
            return Piece(refused=True)
        if frame.number < frame.pieces:
            self._got[frame.number] = frame.data
        if frame.number < frame.pieces - 1:
            return Piece()
        if len(self._got) < frame.pieces:
            return Piece(again=True)
        answer = self._answer = self._answer or asyncio.create_task(self._respond())
        await asyncio.wait([answer])
        if answer.cancelled() or not (pieces := answer.result()):
            return Piece(refused=True)
        return Piece(len(pieces), pieces[frame.number - frame.pieces + 1])

    async def hang_up(self) -> None:
        await self._move_to(float("inf"))

    async def _move_to(self, exchange: float) -> None:
        earlier = self._answer
        self._exchange, self._got, self._answer = exchange, {}, None
        if earlier and earlier.cancel():
            await asyncio.wait([earlier])

    async def _respond(self) -> list[bytes]:
        data = _join([self._got[number] for number in sorted(self._got)])
        answer = await self._hear(msgspec.json.decode(data, type=Report))
        try:
            return _split(answer) if answer else []
        except UsageError as error:
            return _split(Answer(error=str(error)))


def _split(message: Report | Answer) -> list[bytes]:
    data = msgspec.json.encode(message)
    check_size(len(data))
    data = zstandard.compress(data, 1)
    return [data[at : at + _PIECE_BYTES] for at in range(0, len(data), _PIECE_BYTES)]


def _join(pieces: list[bytes]) -> bytes:
    return zstandard.decompress(b"".join(pieces))
