"""The job with no runtime: one aiohttp request and one row a child, committed with no sync."""

import asyncio
import sqlite3

import aiohttp
import job


async def main():
    database = sqlite3.connect("floor.sqlite", isolation_level=None)
    database.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; CREATE TABLE results (number, double)"
    )
    seats = asyncio.Semaphore(job.WIDTH)

    async def ask(number):
        url = f"{job.URL}/chat/completions"
        async with seats, session.post(url, json=job.question(number)) as response:
            message = (await response.json())["choices"][0]["message"]
        double = job.double_in(message["tool_calls"][0]["function"]["arguments"])
        database.execute("INSERT INTO results VALUES (?, ?)", (number, double))
        return double

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        print(await job.in_shape(ask))


asyncio.run(main())
