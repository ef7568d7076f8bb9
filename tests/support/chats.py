"""Slack, Telegram and Discord behind loopback sockets, as far as Volery uses them.

Each checks the token and the target, and keeps its messages. It fails the test on a message that
the real service could turn into a ping, markup or a preview.
"""

import asyncio
import re
import time
from collections import deque

from aiohttp import web
from aiohttp.test_utils import TestServer


class Chat:
    def __init__(self):
        self.messages = {}
        self.posts = 0
        self.arrivals = []
        self.may_read = True
        self.troubles = deque()
        """Handlers that answer the next requests instead."""
        self._errors = []

    @property
    def texts(self):
        return list(self.messages.values())

    def settings(self, **keys):
        own = {"token": self.token, "target": self.target, "baseUrl": self.url}
        return {"channels": {self.name: own | {"intervalSeconds": 0.02} | keys}}

    async def __aenter__(self):
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._server = TestServer(app)
        await self._server.start_server(shutdown_timeout=0.01)
        self.url = str(self._server.make_url(self.prefix))
        return self

    async def __aexit__(self, *_):
        await self._server.close()
        assert not self._errors

    async def _handle(self, http):
        if http.method == "GET" and not self.troubles:
            return self.history(http)
        body = await http.json() if http.can_read_body else None
        self.arrivals.append(time.monotonic())
        if self.troubles:
            return await self.troubles.popleft()(http)
        try:
            assert http.content_type == "application/json"
            return self.answer(http, body)
        except Exception as error:
            self._errors.append(error)
            raise

    def _post(self, text):
        self.posts += 1
        self.messages[self.posts] = text
        return self.posts

    async def silence(self, http):
        await asyncio.Future()

    async def outage(self, http):
        return web.Response(status=502, text=f"<html>Bad gateway at {http.path}</html>")


class Slack(Chat):
    name, prefix, token, target = "slack", "/api", "xoxb-1111-dummy", "C123"

    def __init__(self):
        super().__init__()
        self._block_ids = {}

    def history(self, http):
        assert http.path == "/api/conversations.history"
        if http.headers["Authorization"] != f"Bearer {self.token}":
            return self._no("invalid_auth")
        if http.query["channel"] != self.target:  # it takes no name
            return self._no("channel_not_found")
        if not self.may_read:
            return self._no("missing_scope")
        ours = [
            {"ts": f"1700000000.{number:06}", "blocks": [{"block_id": self._block_ids[number]}]}
            for number in reversed(self.messages)
        ]
        return web.json_response({"ok": True, "messages": [{"ts": "1.1", "text": "Hi"}, *ours]})

    def answer(self, http, body):
        if http.headers["Authorization"] != f"Bearer {self.token}":
            return self._no("invalid_auth")
        assert re.fullmatch(r"[\w :-]+", body["text"])
        [block] = body["blocks"]
        [literal] = block["elements"]
        [element] = literal["elements"]
        kinds = [part["type"] for part in (block, literal, element)]
        assert kinds == ["rich_text", "rich_text_preformatted", "text"]
        if http.path == "/api/chat.postMessage":
            assert body["channel"] in (self.target, "#swarms")
            assert body["unfurl_links"] is body["unfurl_media"] is False
            number = self._post(element["text"])
        else:
            assert (http.path, body["parse"]) == ("/api/chat.update", "none")
            if body["channel"] != "C123":
                return self._no("channel_not_found")
            if (number := int(body["ts"].removeprefix("1700000000."))) not in self.messages:
                return self._no("message_not_found")
            self.messages[number] = element["text"]
        self._block_ids[number] = block["block_id"]
        return web.json_response({"ok": True, "channel": "C123", "ts": f"1700000000.{number:06}"})

    async def limit(self, http):
        return self._no("ratelimited", status=429, headers={"Retry-After": "1"})

    def _no(self, error, **reply):
        return web.json_response({"ok": False, "error": error}, **reply)


class Telegram(Chat):
    name, prefix, token, target = "telegram", "", "123456:dummy-ABC_def", -1001234

    def answer(self, http, body):
        _, bot, method = http.path.split("/")
        if bot != f"bot{self.token}":
            return self._no(401, "Unauthorized")
        text = body["text"]
        length = len(text.encode("utf-16-le")) // 2
        assert int(body["chat_id"]) == self.target and length <= 4096
        assert body["entities"] == [{"type": "pre", "offset": 0, "length": length}]
        assert body["link_preview_options"] == {"is_disabled": True} and "parse_mode" not in body
        if method == "sendMessage":
            number = self._post(text)
        else:
            assert method == "editMessageText"
            if (number := body["message_id"]) not in self.messages:
                return self._no(400, "Bad Request: message to edit not found")
            if self.messages[number] == text:
                return self._no(400, "Bad Request: message is not modified: specified new ...")
            self.messages[number] = text
        return web.json_response({"ok": True, "result": {"message_id": number, "text": text}})

    async def limit(self, http):
        return self._no(429, "Too Many Requests: retry after 1", parameters={"retry_after": 1})

    def _no(self, code, description, **more):
        body = {"ok": False, "error_code": code, "description": description, **more}
        return web.json_response(body, status=code)


class Discord(Chat):
    name, prefix, token, target = "discord", "/api/v10", "ZHVtbXk.dummy.dummy", "290926798999357250"

    def __init__(self):
        super().__init__()
        self.bucket = {"X-RateLimit-Remaining": "4", "X-RateLimit-Reset-After": "0.5"}
        self.nonces = {}

    def _post(self, text):
        self.posts += 1
        snowflake = (int(1000 * time.time()) - 1_420_070_400_000 << 22) + self.posts
        self.messages[snowflake] = text
        return snowflake

    def history(self, http):
        assert http.path == f"/api/v10/channels/{self.target}/messages"
        assert http.headers["Authorization"].startswith("Bot ") and int(http.query["limit"]) <= 100
        ours = [
            {"id": str(number), "content": f"```\n{text}\n```", "author": {"bot": True}}
            for number, text in reversed(self.messages.items())
        ]
        return web.json_response(ours if self.may_read else [])

    def answer(self, http, body):
        if http.headers["Authorization"] != f"Bot {self.token}":
            return web.json_response({"message": "401: Unauthorized", "code": 0}, status=401)
        assert re.match(r"DiscordBot \(.+, .+\)", http.headers["User-Agent"])
        assert body["allowed_mentions"] == {"parse": []} and body["flags"] == 1 << 2
        assert len(body["content"].encode("utf-16-le")) <= 2 * 2000
        assert "discord.gg/" not in body["content"]
        text = re.fullmatch(r"```\n([^`]+)\n```", body["content"])[1]
        path = f"/api/v10/channels/{self.target}/messages"
        if http.method == "POST":
            assert http.path == path and len(body["nonce"]) <= 25
            number = body["enforce_nonce"] and self.nonces.get(body["nonce"])
            number = self.nonces[body["nonce"]] = number or self._post(text)
        else:
            assert http.method == "PATCH"
            if (number := int(http.path.removeprefix(f"{path}/"))) not in self.messages:
                return web.json_response({"message": "Unknown Message", "code": 10008}, status=404)
            self.messages[number] = text
        return web.json_response({"id": str(number)}, headers=self.bucket)

    async def limit(self, http):
        body = {"message": "You are being rate limited.", "retry_after": 1.0, "global": False}
        return web.json_response(body, status=429)
