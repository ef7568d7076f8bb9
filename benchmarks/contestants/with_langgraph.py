"""LangGraph on its SQLite checkpointer, with default durability: `Send` fans out, a loop chains."""

import asyncio
import operator
from typing import Annotated, TypedDict

import job
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send
from openai import AsyncOpenAI, DefaultAioHttpClient

# The bare SDK is lighter than LangChain's wrapper around it.
client = AsyncOpenAI(base_url=job.URL, api_key="dummy", http_client=DefaultAioHttpClient())


class State(TypedDict):
    doubles: Annotated[list[int], operator.add]


async def child(number):
    return {"doubles": [await job.ask_sdk(client, number)]}


async def link(state):
    return await child(job.number_after(state["doubles"]))


async def fan_out(state):
    return [Send("child", number) for number in range(job.CHILDREN)]


async def go_on(state):
    return "link" if len(state["doubles"]) < job.CHILDREN else END


async def main():
    graph = StateGraph(State)
    if job.SHAPE == "fanout":
        graph.add_node(child).add_conditional_edges(START, fan_out)
    else:
        graph.add_node(link).add_edge(START, "link").add_conditional_edges("link", go_on)
    config = {
        "configurable": {"thread_id": "bench"},
        "max_concurrency": job.WIDTH,
        "recursion_limit": job.CHILDREN + 10,
    }
    async with client, AsyncSqliteSaver.from_conn_string("graph.sqlite") as saver:
        start = None if job.RESUME else {"doubles": []}
        print((await graph.compile(checkpointer=saver).ainvoke(start, config))["doubles"])


asyncio.run(main())
