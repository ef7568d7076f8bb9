import pytest

from volery.models.sse import EventSplitter

STREAM = "\ufeffdata: é\n\n: ping\n\nevent: x\ndata:a\ndata:b\n\ndata:\n\ndata: unended"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_events_are_the_same_wherever_the_chunks_end(newline):
    stream = STREAM.replace("\n", newline).encode()
    for size in range(1, len(stream) + 1):
        splitter = EventSplitter()
        chunks = [stream[at : at + size] for at in range(0, len(stream), size)]
        events = [event for chunk in [*chunks, b""] for event in splitter.feed(chunk)]
        assert events == ["é".encode(), b"a\nb", b"unended"]
