"""Volery as a library, on asyncio's own loop."""

import asyncio
from pathlib import Path

import job

import volery


async def main():
    limits = {"max_concurrent": job.WIDTH, "max_total": job.CHILDREN}
    async with volery.Swarm(Path.cwd().name, config="volery.json", **limits) as swarm:

        async def ask(number):
            return (await swarm.run(f"Double the number #{number}", schema=job.RESULT))["double"]

        print(await job.in_shape(ask))


asyncio.run(main())
