"""Server-sent events, from chunks that may end anywhere."""

from codecs import BOM_UTF8


class EventSplitter:
    def __init__(self) -> None:
        self._unfinished: list[bytes] = []
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> list[bytes]:
        """The data of each event that the chunk completes. An empty chunk ends the stream."""
        head, newline, tail = (chunk or b"\n\n").rpartition(b"\n")
        if not newline:
            self._unfinished.append(tail)
            return []
        lines = b"".join([*self._unfinished, head, newline]).removeprefix(BOM_UTF8).splitlines()
        self._unfinished = [tail]
        events = []
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:])
            elif not line and self._data:
                if event := b"\n".join(self._data).strip():
                    events.append(event)
                self._data = []
        return events
