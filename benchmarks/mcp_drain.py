"""Spawns and drains children through `volery mcp`, with the official SDK's client.

    scripts/bench mcp_drain [CHILDREN]

A wake-up lasts from the child's end, before that is committed, until its waiter has the result.
"""

import asyncio
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from mcp import Client, StdioServerParameters

from benchmarks.trial import instant_model, settings
from volery.gateway.archive import Archive
from volery.host.paths import Home

WIDTH = 64
WAKE_UPS = 200
MAX_IDS = 1_000
SCHEMA = {"type": "object", "properties": {"double": {"type": "integer"}}, "required": ["double"]}


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    if result.is_error:
        sys.exit(result.content[0].text)
    return result.structured_content


async def spawn(client, number):
    task = f"Double the number #{number}"
    answer = await call(client, "sessions_spawn", task=task, collect=True, outputSchema=SCHEMA)
    return answer["runId"]


async def spawn_and_drain(client, children, at_once):
    began, ids, doubles = time.perf_counter(), [], []
    for start in range(0, children, at_once):
        numbers = range(start, min(start + at_once, children))
        ids += await asyncio.gather(*(spawn(client, number) for number in numbers))
    while ids:
        answer = await call(client, "agents_wait", ids=ids[:MAX_IDS], timeoutSeconds=600)
        doubles += [child["structured"]["double"] for child in answer["completed"]]
        ids = answer["pending"] + ids[MAX_IDS:]
    assert sorted(doubles) == list(range(0, 2 * children, 2))
    seconds = time.perf_counter() - began
    print(f"{children:,} children, {at_once} spawns at a time: {seconds:.2f} s")


async def wake_ups(client, archive):
    """Each child queues behind a busy slot, so that its waiter is there before it ends."""
    delays = []
    for number in range(WAKE_UPS):
        *_, run_id = await asyncio.gather(*(spawn(client, number) for _ in range(8)))
        asked = time.time()
        await call(client, "agents_wait", ids=[run_id])
        woken, ended = time.time(), archive.child(run_id).ended_at
        if ended > asked:
            delays.append(1000 * (woken - ended))
    median, tail = statistics.median(delays), statistics.quantiles(delays, n=20)[-1]
    print(f"{len(delays)} wake-ups: median {median:.1f} ms, 95th percentile {tail:.1f} ms")


async def main(children):
    with tempfile.TemporaryDirectory(prefix="bench") as name, instant_model() as (url, _):
        caps = {"maxChildrenPerGroup": 10_000, "maxTotalPerGroup": 100_000}
        config = Path(name, "volery.json")
        config.write_text(json.dumps(settings(url) | {"tools": {"swarm": caps}}))
        env = {"HOME": name, "VOLERY_HOME": f"{name}/state", "VOLERY_CONFIG": str(config)}

        def connect(width):
            volery = str(Path(sys.executable).with_name("volery"))
            flags = ["mcp", "--max-concurrent", str(width)]
            return Client(StdioServerParameters(command=volery, args=flags, env=env, cwd=name))

        for at_once in (1, WIDTH):
            async with connect(WIDTH) as client:
                await spawn_and_drain(client, children, at_once)
        async with connect(1) as client:
            await wake_ups(client, Archive(Home.find(env)))


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 1_000))
