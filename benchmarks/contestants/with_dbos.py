"""DBOS on its default SQLite: one workflow, and a step a child."""

import asyncio

import job
from dbos import DBOS, SetWorkflowID
from openai import AsyncOpenAI, DefaultAioHttpClient

# The SDK's own advice for concurrent requests.
client = AsyncOpenAI(base_url=job.URL, api_key="dummy", http_client=DefaultAioHttpClient())
seats = asyncio.Semaphore(job.WIDTH)


@DBOS.step()
async def ask(number):
    return await job.ask_sdk(client, number)


# The seat is held until the step is stored. Seats go in order, so steps start in the same order on
# every run, as DBOS requires.
async def child(number):
    async with seats:
        return await ask(number)


@DBOS.workflow()
async def swarm():
    return await job.in_shape(child)


async def main():
    DBOS(config={"name": "bench", "log_level": "WARNING"})
    DBOS.launch()  # which also recovers an interrupted workflow
    async with client:
        if job.RESUME:
            handle = await DBOS.retrieve_workflow_async("bench")
            print(await handle.get_result(polling_interval_sec=0.05))
        else:
            with SetWorkflowID("bench"):
                print(await swarm())


asyncio.run(main())
DBOS.destroy()
