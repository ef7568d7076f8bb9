"""Keeps each chat in step with the bulletin, as fast as the chat allows."""

import asyncio
import re
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from hashlib import sha256
from itertools import chain
from urllib.parse import urlencode

import msgspec

from volery.channels.bulletin import Bulletin
from volery.channels.vendors import VENDORS, Answer, Note, Request, interpret
from volery.config.channels import Channel
from volery.models.connections import Connections, Response, Target, Unanswered
from volery.models.faults import tidy
from volery.records.errors import StoreError
from volery.records.events import Event
from volery.store.channels import Post, read_posts, save_post
from volery.swarm.swarm import Swarm

PARTING_SECONDS = 2
"""The most that the last edits add to a swarm's exit."""
REQUEST_SECONDS = 30
LONGEST_BACKOFF = 60
_LONGEST_NONCE = 25


@asynccontextmanager
async def status_messages(swarm: Swarm, environ: Mapping[str, str]) -> AsyncIterator[None]:
    """Enter before the owner's first event, and leave after its last. Entering never suspends."""
    bulletin = Bulletin(swarm.header, swarm.services.secrets)
    for _, event in swarm.store.read.events():
        bulletin.apply(event)
    async with aclosing(Connections(environ)) as connections:
        couriers = [
            Courier(name, channel, swarm, bulletin, connections)
            for name, channel in swarm.services.settings.channels.configured.items()
        ]

        def hear(event: Event) -> None:
            topics = bulletin.apply(event)
            for courier in couriers:
                courier.mark(topics)

        swarm.log.watchers.append(hear)
        try:
            yield
        finally:
            swarm.log.watchers.remove(hear)
            await asyncio.gather(*(courier.part() for courier in couriers))


class Courier:
    """One chat, and one request at a time. Changes that pile up meanwhile become one edit."""

    def __init__(
        self, name: str, channel: Channel, swarm: Swarm, bulletin: Bulletin, http: Connections
    ) -> None:
        self._name, self._channel = name, channel
        self._swarm, self._bulletin, self._http = swarm, bulletin, http
        self._vendor = VENDORS[name](channel.find_token(name, http.environ), str(channel.target))
        self._chat = f"{name}:{channel.target}"
        self._posts = read_posts(swarm.store, self._chat)
        """Each is stored before it is first sent. Until it has an id, it is in doubt."""
        self._due: OrderedDict[str, None] = OrderedDict()
        self._woken, self._parting = asyncio.Event(), asyncio.Event()
        self._task = asyncio.create_task(self._run())
        self.mark(bulletin.topics())

    def mark(self, topics: Iterable[str]) -> None:
        for topic in topics:
            self._due[topic] = None
            self._woken.set()

    async def part(self) -> None:
        self._parting.set()
        self._woken.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._task, PARTING_SECONDS)
        if any(map(self._is_stale, self._bulletin.topics())):
            self._tell("the last update was not delivered.")

    def _is_stale(self, topic: str) -> bool:
        post = self._posts.get(topic)
        return not (post and post.message_id and post.text == self._bulletin.text(topic))

    async def _run(self) -> None:
        if not re.fullmatch(r"[\w:.-]+", self._vendor.token, re.ASCII):
            source = '"token"' if self._channel.token else self._channel.token_variable(self._name)
            self._tell(f"{source} holds no bot token, so nothing is posted.")
            return
        interval = pause = self._channel.interval_seconds
        while self._due or not self._parting.is_set():
            if not self._due:
                self._woken.clear()
                await self._woken.wait()
                continue
            # Escalations go first, unless the last request failed: it may have been one's fault.
            urgent = self._bulletin.escalations if pause == interval else ()
            topic = next(topic for topic in chain(urgent, self._due) if topic in self._due)
            del self._due[topic]
            if not self._is_stale(topic):
                continue
            is_last_try = self._parting.is_set()
            answer = await self._deliver(topic)
            if answer.message_id or answer.wait or answer.gone:
                pause = interval
            else:
                self._tell(answer.error)
                pause = min(2 * pause, interval + LONGEST_BACKOFF)
                if is_last_try:
                    return
            await self._rest(pause, answer.wait)

    async def _rest(self, pause: float, demanded: float) -> None:
        """Parting cuts our own pause short, but never the one that the vendor demands."""
        until = time.monotonic() + demanded
        with suppress(TimeoutError):
            await asyncio.wait_for(self._parting.wait(), max(pause, demanded))
        if any(map(self._is_stale, self._due)):
            await asyncio.sleep(until - time.monotonic())

    async def _deliver(self, topic: str) -> Answer:
        post = self._posts.get(topic)
        if post and not post.message_id:
            answer = await self._settle(topic, post.text)
        else:
            post = Post(post.message_id if post else "", self._bulletin.text(topic))
            if not post.message_id:
                self._keep(topic, post)
                with suppress(StoreError):  # the chat should hear of that, too
                    await self._swarm.store.latest.wait()
            answer = await self._write(topic, post)
            if answer.wait and not post.message_id:
                del self._posts[topic]  # it is not in doubt
        if answer.message_id:
            self._keep(topic, Post(answer.message_id, post.text))
        elif answer.gone and post.message_id:
            del self._posts[topic]
        else:
            answer.gone = False
        self.mark([topic])
        return answer

    async def _settle(self, topic: str, text: str) -> Answer:
        """Finds a post that may have arrived, or else sends the very same one again."""
        if search := self._vendor.history():
            answer = await self._send(search)
            if answer.wait:
                return answer
            taken = {post.message_id for post in self._posts.values()}
            for found in self._vendor.copies(answer.body, self._note(topic, text)):
                if found not in taken:
                    return Answer(found)
        return await self._write(topic, Post("", text))

    def _keep(self, topic: str, post: Post) -> None:
        self._posts[topic] = post
        save_post(self._swarm.store, self._chat, topic, post)

    def _note(self, topic: str, text: str) -> Note:
        since = self._swarm.header.created_at
        name = f"{since} {self._chat} {topic} {text}"
        return Note(text, sha256(name.encode()).hexdigest()[:_LONGEST_NONCE], since)

    async def _write(self, topic: str, post: Post) -> Answer:
        request = self._vendor.request(self._note(topic, post.text), post.message_id)
        return await self._send(request, post.message_id)

    async def _send(self, request: Request, message_id: str = "") -> Answer:
        vendor, response = self._vendor, Response(REQUEST_SECONDS)
        url = f"{(self._channel.base_url or vendor.base_url).rstrip('/')}/{request.path}"
        url += f"?{urlencode(request.query)}" if request.query else ""
        body = None if request.body is None else msgspec.json.encode(request.body)
        try:
            await self._http.send(Target(url, vendor.headers(), request.method), body, response)
        except TimeoutError:
            return Answer(error=f"no reply in {REQUEST_SECONDS} s")
        except (Unanswered, ValueError) as error:
            return Answer(error=str(error))
        return interpret(vendor, response.status, response.headers, response.body, message_id)

    def _tell(self, trouble: str) -> None:
        told = tidy(f"channels.{self._name}: {trouble}", self._swarm.services.secrets)
        self._swarm.log.notice(told, once=True)
