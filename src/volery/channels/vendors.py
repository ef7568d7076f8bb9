"""How each vendor's API posts and edits a block of literal text. No I/O happens here."""

import hashlib
import html
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

import msgspec

from volery.records.base import Json


@dataclass(slots=True)
class Request:
    method: str
    path: str
    body: dict[str, Json]
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True)
class Answer:
    message_id: str | None = None
    """Set if the message now shows the text."""
    error: str = ""
    gone: bool = False
    """The message can no longer be edited."""
    wait: float = 0.0
    """The seconds that the vendor wants before the next request."""


@dataclass
class Vendor:
    base_url: ClassVar[str]
    token: str = field(repr=False)
    target: str

    def request(self, text: str, message_id: str | None, name: str) -> Request:
        """An edit, or without `message_id` a post. `name` stays the same when it is sent again."""
        raise NotImplementedError

    def answer(self, body: Json, headers: Mapping[str, str], message_id: str | None) -> Answer:
        raise NotImplementedError


class Slack(Vendor):
    """https://docs.slack.dev/reference/methods/chat.update"""

    base_url = "https://slack.com/api"

    def request(self, text: str, message_id: str | None, name: str) -> Request:
        # In rich text, a mention or a link is an element of its own kind.
        literal = {"type": "rich_text_preformatted", "elements": [{"type": "text", "text": text}]}
        body: dict[str, Json] = {
            "blocks": [{"type": "rich_text", "elements": [literal]}],
            # For notifications. Slack parses it, so it is only the line that Volery wrote.
            "text": html.escape(text.partition("\n")[0], quote=False),
            "parse": "none",
        }
        headers = {"Authorization": f"Bearer {self.token}"}
        if message_id:
            body["channel"], _, body["ts"] = message_id.partition("/")
            return Request("POST", "chat.update", body, headers)
        body |= {"channel": self.target, "unfurl_links": False, "unfurl_media": False}
        return Request("POST", "chat.postMessage", body, headers)

    def answer(self, body: Json, headers: Mapping[str, str], message_id: str | None) -> Answer:
        match body:
            case {"ok": True, "channel": str(channel), "ts": str(ts)}:
                return Answer(f"{channel}/{ts}")  # An edit needs the channel's id, not its name.
            case {"error": str(error)}:
                gone = error in ("message_not_found", "edit_window_closed", "cant_update_message")
                return Answer(error=error, gone=gone)
        return Answer()


class Telegram(Vendor):
    """https://core.telegram.org/bots/api#editmessagetext"""

    base_url = "https://api.telegram.org"

    def request(self, text: str, message_id: str | None, name: str) -> Request:
        length = len(text.encode("utf-16-le")) // 2
        body: dict[str, Json] = {
            "chat_id": self.target,
            "text": text,
            # Telegram finds @names, links and /commands in plain text, but not inside `pre`.
            "entities": [{"type": "pre", "offset": 0, "length": length}],
            "link_preview_options": {"is_disabled": True},
        }
        if message_id:
            body["message_id"] = int(message_id)
        method = "editMessageText" if message_id else "sendMessage"
        return Request("POST", f"bot{self.token}/{method}", body)

    def answer(self, body: Json, headers: Mapping[str, str], message_id: str | None) -> Answer:
        match body:
            case {"ok": True, "result": {"message_id": int(number)}}:
                return Answer(str(number))
            case {"parameters": {"retry_after": int(wait)}}:
                return Answer(wait=wait)
            case {"description": str(error)} if "message is not modified" in error:
                return Answer(message_id)
            case {"description": str(error)}:
                gone = "message to edit not found" in error or "can't be edited" in error
                return Answer(error=error, gone=gone)
        return Answer()


class Discord(Vendor):
    """https://discord.com/developers/docs/resources/message"""

    base_url = "https://discord.com/api/v10"
    _SUPPRESS_EMBEDS = 4
    _UNKNOWN_MESSAGE = 10008

    def request(self, text: str, message_id: str | None, name: str) -> Request:
        # A backtick could end the block. An invitation is drawn by the app, not as an embed.
        literal = re.sub(r"(?i)(discord[\w.]*)/", "\\1\u200b/", text.replace("`", "'"))
        body: dict[str, Json] = {
            "content": f"```\n{literal}\n```",
            "allowed_mentions": {"parse": []},
            "flags": self._SUPPRESS_EMBEDS,
        }
        headers = {"Authorization": f"Bot {self.token}", "User-Agent": "DiscordBot (volery, 1)"}
        path = f"channels/{self.target}/messages"
        if message_id:
            return Request("PATCH", f"{path}/{message_id}", body, headers)
        body |= {"nonce": hashlib.sha256(name.encode()).hexdigest()[:25], "enforce_nonce": True}
        return Request("POST", path, body, headers)

    def answer(self, body: Json, headers: Mapping[str, str], message_id: str | None) -> Answer:
        match body:
            case {"id": str(found)}:
                is_spent = headers.get("X-RateLimit-Remaining") == "0"
                return Answer(found, wait=_seconds(headers, "X-RateLimit-Reset-After") * is_spent)
            case {"retry_after": int(wait) | float(wait)}:
                return Answer(wait=wait)
            case {"message": str(error)}:
                return Answer(error=error, gone=body.get("code") == self._UNKNOWN_MESSAGE)
        return Answer()


VENDORS: dict[str, type[Vendor]] = {"slack": Slack, "telegram": Telegram, "discord": Discord}


def interpret(
    vendor: Vendor, status: int, headers: Mapping[str, str], raw: bytes, message_id: str | None
) -> Answer:
    try:
        answer = vendor.answer(msgspec.json.decode(raw), headers, message_id)
    except (ValueError, RecursionError):
        answer = Answer()
    answer.wait = answer.wait or _seconds(headers, "Retry-After")
    answer.error = answer.error or f"an unexpected reply, with status {status}"
    return answer


def _seconds(headers: Mapping[str, str], name: str) -> float:
    value = headers.get(name, "")
    return float(value) if re.fullmatch(r"\d{1,9}(\.\d+)?", value) else 0.0
