"""An instant chat-completions model on loopback. Prints its port, then serves.

It shares the cores with the contestant, so it speaks only as much HTTP as they need, and parses
no JSON. `GET /counts` returns what it has seen. It doubles numbers, and takes the orders of
`shapes.js`.
"""

import asyncio
import json
import re

import uvloop

LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
QUESTION = re.compile(rb"Double the number #(\d+)")
STREAM = re.compile(rb'"stream": ?true')
ORDER = re.compile(rb"Order: (\w+) (\d+)")
CHUNK_SECONDS = 0.05


def calling(name, arguments):
    function = {"name": name, "arguments": arguments}
    call = {"index": 0, "id": "call_1", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def completion(kind, field, message, finish):
    choice = {"index": 0, field: message, "finish_reason": finish}
    usage = {"prompt_tokens": 20, "completion_tokens": 8, "total_tokens": 28}
    head = {"id": "chatcmpl-1", "object": kind, "created": 0, "model": "instant"}
    return json.dumps(head | {"choices": [choice], "usage": usage}).encode()


def chunk(message, finish=None):
    return b"data: " + completion("chat.completion.chunk", "delta", message, finish) + b"\n\n"


DONE = b"data: [DONE]\n\n"
DOUBLE = calling("structured_output", '{"result":{"double":%d}}')
WHOLE = completion("chat.completion", "message", DOUBLE, "tool_calls")
STREAMED = chunk(DOUBLE, "tool_calls") + DONE
READ = chunk(calling("read", '{"path":"note.txt"}'), "tool_calls") + DONE
WORD, LAST = chunk({"content": "word "}), chunk({"content": "%s"}, "stop") + DONE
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
            response = RESPONSE % (kind, len(reply), reply)
            self.drip(response) if reply.startswith(WORD) else self.transport.write(response)

    def drip(self, response, start=0):
        end = start + len(WORD)
        if start < len(response) and not self.transport.is_closing():
            self.transport.write(response[start:end])
            asyncio.get_running_loop().call_later(CHUNK_SECONDS, self.drip, response, end)

    def answer(self, head, body):
        if head.startswith(b"GET /counts"):
            return b"application/json", json.dumps(self.counts).encode()
        self.counts["requests"] += 1
        self.counts["bytes"] += len(body)
        if not (question := QUESTION.search(body)):
            return b"text/event-stream", obey(body)
        double = 2 * int(question[1])
        if STREAM.search(body):
            return b"text/event-stream", STREAMED % double
        return b"application/json", WHOLE % double


def obey(body):
    order, count = ORDER.search(body).groups()
    if order == b"turns" and body.count(b'"tool_call_id"') + 1 < int(count):
        return READ
    if order == b"chunks":
        return WORD * (int(count) - 1) + LAST % b"end"
    return LAST % (b"x" * int(count))


async def serve():
    counts = {"requests": 0, "bytes": 0}
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: Connection(counts), "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve())
