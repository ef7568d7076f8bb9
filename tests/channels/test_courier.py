"""A real gateway and database, with the events written by the test."""

import asyncio
import json
from contextlib import asynccontextmanager
from itertools import pairwise

import pytest
from aiohttp import web

from tests.support.chats import Discord, Slack, Telegram
from volery.channels import courier
from volery.config.checking import check_settings
from volery.config.redaction import redacted
from volery.gateway.gateway import Gateway, new_header
from volery.records.children import Kind, Status
from volery.records.errors import UsageError
from volery.records.events import Ended, Escalated, Logged, Notice, Phase, Spawned
from volery.records.swarms import Grant, SwarmKind


def only(vendor):
    return pytest.mark.parametrize("chat", [vendor], indirect=True)


def spawned(number, group="g", **more):
    return Spawned(f"s.{number}", group, f"key{number}", "swarm:s", **more)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.005)


class Owner:
    """Each `async with owner(...)` owns the swarm `s` once more, and yields its `emit`."""

    def __init__(self, volery):
        self._volery = volery

    @asynccontextmanager
    async def __call__(self, settings, **environ):
        self._volery.configure(settings)
        self._gateway = gateway = Gateway(self._volery.env | environ)
        if gateway.archive.has("s"):
            owning = gateway.reopen("s")
        else:
            owning = gateway.create(new_header("s", SwarmKind.LIBRARY, "job", Grant()))
        async with owning as owned:
            self.store = owned.swarm.store
            yield owned.swarm.log.emit

    @property
    def notices(self):
        with self._gateway.archive.open("s") as reader:
            return [event.text for _, event in reader.events() if isinstance(event, Notice)]


@pytest.fixture
def owner(volery, monkeypatch):
    monkeypatch.setattr(courier, "PARTING_SECONDS", 30)  # a busy machine may need more than 2
    return Owner(volery)


@only(Slack)
async def test_a_post_is_stored_before_it_is_sent(chat, owner, monkeypatch):
    stored, send = [], courier.Connections.send

    def send_and_look(*arguments):
        stored.append(len(courier.read_posts(owner.store, f"slack:{chat.target}")))
        return send(*arguments)

    monkeypatch.setattr(courier.Connections, "send", send_and_look)
    async with owner(chat.settings()) as emit:
        emit(spawned(1))
        await until(lambda: chat.posts)
    assert stored[0] == 1


async def test_each_group_has_one_message_and_the_operators_turns_none(chat, owner):
    async with owner(chat.settings()) as emit:
        emit(spawned(1, "parent", kind=Kind.PARENT))
        emit(Ended("s.1", Status.DONE))
        emit(Logged("childless", "hello"))
        emit(spawned(2, "a", label="two"))
        emit(spawned(3, "b", phase="Read"))
        await until(lambda: chat.posts == 2)
        emit(Ended("s.2", Status.FAILED, "no luck"))
    assert chat.texts == [
        "Swarm s: group ended\njob\n██████████ 1/1\n1 failed\n0 tokens\n"
        "Last error, in two: no luck",
        "Swarm s: paused\njob\n░░░░░░░░░░ 0/1 Read\n1 queued\n0 tokens\n"
        "Its owner left before it was finished.",
    ]
    assert not owner.notices


@only(Slack)
async def test_changes_within_the_interval_become_one_edit(chat, owner):
    async with owner(chat.settings(intervalSeconds=600, target="#swarms")) as emit:
        emit(spawned(1))
        await until(lambda: chat.posts)
        for number in range(20):
            emit(Logged("g", f"step {number}"))
            await asyncio.sleep(0.01)
    assert len(chat.arrivals) == 2
    assert "> step 19" in chat.texts[0]


async def test_a_429_is_waited_out_even_at_exit(chat, owner):
    chat.troubles.append(chat.limit)
    async with owner(chat.settings()) as emit:
        emit(spawned(1))
        await until(lambda: chat.arrivals)
    assert chat.arrivals[1] - chat.arrivals[0] >= 0.99
    assert chat.posts == 1 and not owner.notices


@only(Discord)
async def test_an_empty_bucket_is_left_to_refill(chat, owner):
    chat.bucket["X-RateLimit-Remaining"] = "0"
    async with owner(chat.settings()) as emit:
        emit(spawned(1))
        await until(lambda: chat.posts)
    assert chat.arrivals[1] - chat.arrivals[0] >= 0.49


async def test_an_outage_is_told_once_and_tried_ever_more_slowly(chat, owner):
    chat.troubles.extend([chat.outage] * (3 if chat.name == "telegram" else 5))  # with searches
    async with owner(chat.settings()) as emit:
        emit(spawned(1))
        await until(lambda: chat.posts)
    gaps = [later - earlier for earlier, later in pairwise(chat.arrivals)]
    assert max(gaps) >= 0.15
    assert owner.notices == [f"channels.{chat.name}: an unexpected reply, with status 502"]


async def test_a_deleted_message_is_posted_anew(chat, owner):
    async with owner(chat.settings()) as emit:
        emit(spawned(1))
        await until(lambda: chat.posts)
        chat.messages.clear()
    [text] = chat.texts
    assert text.startswith("Swarm s: paused") and not owner.notices


@only(Telegram)
async def test_an_edit_whose_reply_was_lost_counts_as_made(chat, owner):
    async with owner(chat.settings()) as emit:
        emit(spawned(1))
        await until(lambda: chat.posts)
        chat.troubles.append(lose_the_reply(chat))
        emit(Logged("g", "news"))
        await until(lambda: len(chat.arrivals) >= 3)
    assert len(owner.notices) == 1 and chat.posts == 1


@pytest.mark.parametrize("may_read", [True, False])
async def test_a_post_whose_reply_was_lost_is_found_where_it_can_be(chat, owner, may_read):
    chat.may_read = may_read
    chat.troubles.append(lose_the_reply(chat))
    async with owner(chat.settings()) as emit:
        emit(spawned(1))
        await until(lambda: chat.posts)
        emit(Logged("g", "news"))
        await until(lambda: "news" in chat.texts[-1])
    is_found = {"slack": may_read, "telegram": False, "discord": True}[chat.name]
    assert chat.posts == (1 if is_found else 2)


@only(Slack)
async def test_a_search_that_is_throttled_is_made_again(chat, owner):
    chat.troubles.extend([lose_the_reply(chat), chat.limit])
    async with owner(chat.settings()) as emit:
        emit(Escalated("E1", "May I?"))
        await until(lambda: not chat.troubles)
    assert chat.posts == 1


@only(Discord)
async def test_no_other_message_is_taken_for_a_post_that_never_arrived(chat, owner):
    chat.messages[1 << 22] = "Swarm s needs you\nMay I?"  # of an earlier swarm with that id
    async with owner(chat.settings()) as emit:
        for count, name in enumerate(["E1", "E2"], 1):
            chat.troubles.append(chat.outage)
            emit(Escalated(name, "May I?"))
            await until(lambda count=count: len(chat.arrivals) == 2 * count)
    assert chat.posts == 2


def lose_the_reply(chat):
    async def handle(http):
        chat.answer(http, await http.json())
        return await chat.outage(http)

    return handle


async def test_an_escalation_is_posted_once_and_first(chat, owner):
    for _ in range(2):
        async with owner(chat.settings()) as emit:
            emit(spawned(1))
            emit(Escalated("E1", "C3: which one?\nA or B"))
    assert chat.posts == 2
    assert chat.texts[0] == "Swarm s needs you\nC3: which one?\nA or B"


@only(Slack)
async def test_a_silent_chat_is_left_behind_and_catches_up_on_resume(chat, owner, monkeypatch):
    chat.troubles.append(chat.silence)
    with monkeypatch.context() as patch:
        patch.setattr(courier, "PARTING_SECONDS", 0.05)
        async with asyncio.timeout(courier.REQUEST_SECONDS - 5), owner(chat.settings()) as emit:
            emit(Escalated("E1", "May I?"))
            await until(lambda: chat.arrivals)
    assert owner.notices == ["channels.slack: the last update was not delivered."]
    async with owner(chat.settings()):
        pass
    assert chat.texts == ["Swarm s needs you\nMay I?"]


async def test_model_text_stays_text(chat, owner):
    """The chat itself checks each request."""
    words = "<!channel> @everyone ``` *b* https://discord.gg/x \u202e\x1b\nSwarm s: done 😀"
    async with owner(chat.settings()) as emit:
        for number in range(20):
            emit(Phase("g", f"{number}{words}"))
        emit(spawned(1, label=words))
        emit(Logged("g", words + chat.token))
        emit(Ended("s.1", Status.FAILED, words * 100))
        emit(Escalated("E1", "a" + "😀" * 5000))
        emit(Escalated("E2", "discord/" * 5000))
    assert chat.posts == 3
    status = chat.texts[2]
    assert "> <!channel> @everyone" in status and "[redacted]" in status
    assert "\nSwarm" not in status and not {"\u202e", "\x1b"} & set(status)


async def test_a_wrong_token_is_told(chat, owner):
    async with owner(chat.settings(token="1:wrong-token")) as emit:
        emit(spawned(1))
    assert "auth" in owner.notices[0].lower() and not chat.posts


@only(Telegram)
@pytest.mark.parametrize(("reply", "told"), [("echo", "bot[redacted]/send"), ("garbage", "failed")])
async def test_the_token_stays_out_of_notices(chat, owner, reply, told):
    async def handle(http):
        if reply == "garbage":
            http.transport.write(b"not HTTP\r\n\r\n")
        return web.json_response({"description": f"No {http.path}"}, status=404)

    chat.troubles.append(handle)
    async with owner(chat.settings(token=None, tokenEnv="BOT"), BOT=f"{chat.token}\r\n") as emit:
        emit(spawned(1))
        await until(lambda: chat.posts)
    [notice] = owner.notices
    assert told in notice and chat.token not in notice


@only(Slack)
@pytest.mark.parametrize("environ", [{}, {"SLACK_BOT_TOKEN": "two\nlines"}])
async def test_a_missing_token_is_told(chat, owner, environ):
    async with owner(chat.settings(token=None), **environ):
        pass
    assert owner.notices == [
        "channels.slack: SLACK_BOT_TOKEN holds no bot token, so nothing is posted."
    ]


@only(Slack)
async def test_the_proxy_variables_apply(chat, owner):
    """The chat plays the proxy too, for a name that cannot exist."""
    settings = chat.settings(baseUrl="http://chat.invalid/api/")
    async with owner(settings, HTTP_PROXY=chat.url.removesuffix("/api")) as emit:
        emit(spawned(1))
    assert chat.posts == 1


async def test_shown_settings_hide_the_token(chat):
    shown = json.dumps(redacted(check_settings(chat.settings(tokenEnv="BOT"), "file")))
    assert chat.token not in shown and "BOT" in shown


@pytest.mark.parametrize(
    ("channel", "named"), [({}, "target"), ({"target": "C1", "baseUrl": "slack.com"}, "baseUrl")]
)
def test_bad_settings_name_the_key(channel, named):
    with pytest.raises(UsageError, match=named):
        check_settings({"channels": {"slack": channel}}, "file")
