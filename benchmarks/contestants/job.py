"""What every contestant written in Python is asked to do.

Each is started as `python FILE SHAPE CHILDREN WIDTH URL run|resume` in an empty folder, and prints
its results as a JSON array.
"""

import asyncio
import json
import sys

SHAPE, URL, RESUME = sys.argv[1], sys.argv[4], sys.argv[5] == "resume"
CHILDREN, WIDTH = int(sys.argv[2]), int(sys.argv[3])

RESULT = {"type": "object", "properties": {"double": {"type": "integer"}}, "required": ["double"]}
PARAMETERS = {"type": "object", "properties": {"result": RESULT}, "required": ["result"]}
TOOL = {"type": "function", "function": {"name": "structured_output", "parameters": PARAMETERS}}


def question(number):
    message = {"role": "user", "content": f"Double the number #{number}"}
    return {"model": "instant", "messages": [message], "tools": [TOOL]}


def double_in(arguments):
    return json.loads(arguments)["result"]["double"]


def number_after(doubles):
    return doubles[-1] // 2 + 1 if doubles else 0


async def ask_sdk(client, number):
    reply = await client.chat.completions.create(**question(number))
    return double_in(reply.choices[0].message.tool_calls[0].function.arguments)


async def in_shape(ask):
    if SHAPE == "fanout":
        return await asyncio.gather(*map(ask, range(CHILDREN)))
    doubles = []
    while len(doubles) < CHILDREN:
        doubles.append(await ask(number_after(doubles)))
    return doubles
