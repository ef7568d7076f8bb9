"""An instant chat-completions model on loopback. Prints its port, then serves.

It shares the cores with the contestant, so it speaks only as much HTTP as they need, and parses
no JSON. `GET /counts` returns what it has seen.
"""

import asyncio
import json
import re

import uvloop

LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
QUESTION = re.compile(rb"Double the number #(\d+)")
STREAM = re.compile(rb'"stream": ?true')


def completion(kind, field):
    function = {"name": "structured_output", "arguments": '{"result":{"double":%d}}'}
    call = {"index": 0, "id": "call_1", "type": "function", "function": function}
    message = {"role": "assistant", "content": None, "tool_calls": [call]}
    choice = {"index": 0, field: message, "finish_reason": "tool_calls"}
    usage = {"prompt_tokens": 20, "completion_tokens": 8, "total_tokens": 28}
    head = {"id": "chatcmpl-1", "object": kind, "created": 0, "model": "instant"}
    return json.dumps(head | {"choices": [choice], "usage": usage}).encode()


WHOLE = completion("chat.completion", "message")
STREAMED = b"data: " + completion("chat.completion.chunk", "delta") + b"\n\ndata: [DONE]\n\n"
RESPONSE = b"HTTP/1.1 200 OK\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n%s"


class Connection(asyncio.Protocol):
    def __init__(self, counts):
        self.counts, self.buffer = counts, b""

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.buffer += data
        head, complete, body = self.buffer.partition(b"\r\n\r\n")
        length = LENGTH.search(head)
        if complete and len(body) >= (int(length[1]) if length else 0):
            self.buffer = b""
            kind, reply = self.answer(head, body)
            self.transport.write(RESPONSE % (kind, len(reply), reply))

    def answer(self, head, body):
        if head.startswith(b"GET /counts"):
            return b"application/json", json.dumps(self.counts).encode()
        self.counts["requests"] += 1
        self.counts["bytes"] += len(body)
        double = 2 * int(QUESTION.search(body)[1])
        if STREAM.search(body):
            return b"text/event-stream", STREAMED % double
        return b"application/json", WHOLE % double


async def serve():
    counts = {"requests": 0, "bytes": 0}
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: Connection(counts), "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve())
