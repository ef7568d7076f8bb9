"""A memory image as a chain of snapshots, each holding the pages that changed since the last."""

from collections.abc import Iterator, Sequence

import msgspec
import zstandard

from volery.records.errors import ScriptError
from volery.records.scripts import Snapshot

# Writes are small and scattered: 4 KiB pages would store several times as much.
_PAGE = 256
_SIEVES = (256 * _PAGE, 32 * _PAGE, 4 * _PAGE, _PAGE)


class _Patch(msgspec.Struct, array_like=True):
    hook: int
    pages: list[tuple[int, memoryview]]
    """Each stretch of bytes, after its offset."""


class PageChain:
    def __init__(self, runtime: str) -> None:
        self.runtime = runtime
        self.image = bytearray()
        """Memory as of the last snapshot."""
        self.hook = 0
        self._chain_bytes = 0
        self._compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)

    @classmethod
    def replay(cls, snapshots: Sequence[Snapshot]) -> "PageChain":
        if not snapshots or not snapshots[0].whole:
            raise ScriptError("The script's saved state is damaged: its first part is missing.")
        chain = cls(snapshots[0].runtime)
        for snapshot in snapshots:
            try:
                patch = msgspec.msgpack.decode(zstandard.decompress(snapshot.data), type=_Patch)
            except (zstandard.ZstdError, msgspec.DecodeError) as error:
                raise ScriptError(f"The script's saved state is damaged: {error}") from None
            chain._apply(patch, snapshot)
        return chain

    def record(self, memory: memoryview, hook: int) -> Snapshot:
        whole = not self.image or self._chain_bytes > len(memory)
        if whole:
            self.image.clear()
        patch = _Patch(hook, list(self._changes(memory)))
        data = self._compressor.compress(msgspec.msgpack.encode(patch))
        snapshot = Snapshot(data, whole, self.runtime)
        self._apply(patch, snapshot)
        return snapshot

    def _changes(self, memory: memoryview) -> Iterator[tuple[int, memoryview]]:
        # startswith is memcmp, where == on a memoryview goes byte by byte.
        unchanged, end = self.image.startswith, len(self.image)
        changed, span, known = [0], end, memory[:end]
        for size in _SIEVES:
            starts = (at for start in changed for at in range(start, min(start + span, end), size))
            changed, span = [at for at in starts if not unchanged(known[at : at + size], at)], size
        yield from ((at, known[at : at + _PAGE]) for at in changed)
        yield len(self.image), memory[len(self.image) :]

    def _apply(self, patch: _Patch, snapshot: Snapshot) -> None:
        for at, page in patch.pages:
            if at == len(self.image):
                self.image += page  # assigning to a slice would first copy it
            else:
                self.image[at : at + len(page)] = page
        self.hook = patch.hook
        self._chain_bytes = 0 if snapshot.whole else self._chain_bytes + len(snapshot.data)
