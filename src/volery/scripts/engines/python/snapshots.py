"""What is stored of a parked script.

Monty can dump only its whole state, which takes longer the more rows a script holds. So between
whole dumps the answers are stored instead, and a restore delivers them again. That is exact,
because a script that reads the clock or draws entropy gets a whole dump next.
"""

import msgspec
import zstandard
from pydantic_monty import __version__

from volery.records.errors import ScriptError
from volery.records.scripts import Snapshot

RUNTIME = f"monty-{__version__}"

_MAX_REPLAY_SECONDS = 2.0
_DUMP_BYTES_PER_REPLAYED_BYTE = 4


class Whole(msgspec.Struct):
    dump: bytes
    memory_limit_bytes: int
    timers: dict[int, int]
    awaiting_at: int


class Delivery(msgspec.Struct, array_like=True):
    answers: bytes
    checksum: int
    """Of the calls that followed, to prove that a replay took the same path."""


class Journal:
    """The deliveries since the last snapshot, and whether the next one has to be whole."""

    def __init__(self, dump_size: int = 0) -> None:
        self._bytes_left = dump_size // _DUMP_BYTES_PER_REPLAYED_BYTE
        self._seconds_left = _MAX_REPLAY_SECONDS
        self._unsaved: list[Delivery] = []

    @property
    def needs_whole(self) -> bool:
        return self._bytes_left <= 0 or self._seconds_left <= 0

    def spoil(self) -> None:
        self._bytes_left = 0

    def record(self, delivery: Delivery, seconds: float) -> None:
        self._bytes_left -= len(delivery.answers)
        self._seconds_left -= seconds
        if not self.needs_whole:
            self._unsaved.append(delivery)

    def take(self) -> Snapshot:
        unsaved, self._unsaved = self._unsaved, []
        return pack(unsaved)


def pack(state: Whole | list[Delivery]) -> Snapshot:
    compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
    data = compressor.compress(msgspec.msgpack.encode(state))
    return Snapshot(data, isinstance(state, Whole), RUNTIME)


def unpack(chain: list[Snapshot]) -> tuple[Whole, list[Delivery]]:
    if other := next((link.runtime for link in chain if link.runtime != RUNTIME), None):
        raise ScriptError(
            f"This script was saved by {other}, and {RUNTIME} cannot read that. Resume it with the "
            "release of Volery that started it, or run it again with --reuse to keep its results.",
            resumable=True,
        )
    try:
        first, *rest = (zstandard.decompress(link.data) for link in chain)
        batches = (msgspec.msgpack.decode(data, type=list[Delivery]) for data in rest)
        return msgspec.msgpack.decode(first, type=Whole), [d for batch in batches for d in batch]
    except (zstandard.ZstdError, msgspec.DecodeError):
        raise ScriptError("The script's snapshot is damaged. Run it again with --reuse.") from None


def with_memory_limit(whole: Whole, limit: int) -> bytes:
    """Monty lets a restore lower the limit in a dump but not raise it, so its CBOR is edited."""
    old, new = (
        b"\x6amax_memory"
        + (b"\x1a" + size.to_bytes(4) if size < 1 << 32 else b"\x1b" + size.to_bytes(8))
        for size in (whole.memory_limit_bytes, limit)
    )
    return whole.dump.replace(old, new) if whole.dump.count(old) == 1 else whole.dump
