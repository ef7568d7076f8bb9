"""`volery run`, with all three chats at once."""

import asyncio
import threading

import pytest

from tests.support.chats import Discord, Slack, Telegram
from tests.support.model_server import Stall, until
from tests.support.volery import wait_for
from volery.gateway.archive import Archive
from volery.host.paths import Home

SCRIPT = """
phase("Read");
log("Reading all of it");
return (await Promise.all(Array.from({ length: %d }, (_, n) => agents.run(`item ${n}`)))).length;
"""


@pytest.fixture
async def chats(volery):
    async with Slack() as slack, Telegram() as telegram, Discord() as discord:
        for chat in (slack, telegram, discord):
            volery.configure(chat.settings(intervalSeconds=0.2))
        yield slack, telegram, discord


async def test_200_children_give_one_message(volery, model, chats):
    async def respond(request):
        await until(lambda: all(chat.posts for chat in chats))  # so that edits must follow
        return "ok"

    model.respond = respond
    for chat in chats:
        chat.troubles.append(chat.limit)
    done = await asyncio.to_thread(volery.run, SCRIPT % 200, "--id", "s")
    assert done.json == 200
    for chat in chats:
        [text] = chat.texts
        lines = text.splitlines()
        assert lines[:4] == ["Swarm s: done", "script.js", "██████████ 200/200 Read", "200 done"]
        assert lines[5] == "> Reading all of it"


async def test_the_message_is_kept_across_kill_9(volery, model, chats):
    released = threading.Event()

    async def respond(request):
        await until(released.is_set)
        return "ok"

    def all_are_stored():
        with Archive(Home.find(volery.env)).open("s") as reader:
            return reader.db.value("SELECT count(*) FROM posts WHERE message_id != ''") == len(
                chats
            )

    model.respond = respond
    process = volery.start_run(SCRIPT % 3, "--id", "s")
    await asyncio.to_thread(wait_for, lambda: model.requests and all_are_stored())
    process.kill()
    process.wait()
    released.set()
    assert (await asyncio.to_thread(volery, "resume", "s")).json == 3
    for chat in chats:
        [text] = chat.texts
        assert text.startswith("Swarm s: done") and "3 done" in text


async def test_a_post_is_found_after_a_kill_9_that_came_before_its_reply(volery, model, chats):
    def hold_the_reply(chat):
        async def handle(http):
            chat.answer(http, await http.json())
            await chat.silence(http)

        chat.troubles.append(handle)

    slack, telegram, discord = chats
    for chat in chats:
        hold_the_reply(chat)
    model.respond = lambda _: Stall()
    process = volery.start_run(SCRIPT % 1, "--id", "s")
    await until(lambda: all(chat.posts for chat in chats))
    process.kill()
    process.wait()
    discord.nonces.clear()  # as after a few minutes
    model.respond = lambda _: "ok"
    assert (await asyncio.to_thread(volery, "resume", "s")).json == 1
    assert (slack.posts, discord.posts, telegram.posts) == (1, 1, 2)
    assert all(chat.texts[-1].startswith("Swarm s: done") for chat in chats)


async def test_chats_that_never_answer_do_not_hold_the_swarm(volery, chats):
    for chat in chats:
        chat.troubles.append(chat.silence)
    done = await asyncio.to_thread(volery.run, SCRIPT % 20)
    assert (done.code, done.json) == (0, 20)
    assert done.err.count("the last update was not delivered") == 3
    assert "no reply in" not in done.err
