"""How each vendor's API posts, edits and finds a block of literal text. No I/O happens here."""

import html
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import ClassVar

import msgspec

from volery.records.base import Json

_SEARCHED = "100"
"""How many of a chat's latest messages may hold a lost post. Discord gives no more at once."""


@dataclass(slots=True)
class Note:
    text: str
    mark: str
    """The same whenever this post is sent again, and like no other's."""
    since: float
    """It was not sent before this time."""


@dataclass(slots=True)
class Request:
    method: str
    path: str
    body: dict[str, Json] | None = None
    query: dict[str, str] | None = None


@dataclass(slots=True)
class Answer:
    message_id: str | None = None
    """Set if the message now shows the text."""
    error: str = ""
    gone: bool = False
    """The message can no longer be edited."""
    wait: float = 0.0
    """The seconds that the vendor wants before the next request."""
    body: Json = None


@dataclass
class Vendor:
    base_url: ClassVar[str]
    token: str = field(repr=False)
    target: str

    def headers(self) -> dict[str, str]:
        return {}

    def request(self, note: Note, message_id: str) -> Request:
        """An edit, or with an empty `message_id` a post."""
        raise NotImplementedError

    def answer(self, body: Json, headers: Mapping[str, str], message_id: str) -> Answer:
        raise NotImplementedError

    def history(self) -> Request | None:
        """For the chat's latest messages, where a bot can read them."""
        return None

    def copies(self, history: Json, note: Note) -> Iterator[str]:
        """The id of each message that may be this post."""
        raise NotImplementedError


class Slack(Vendor):
    """https://docs.slack.dev/reference/methods/chat.update"""

    base_url = "https://slack.com/api"

    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"}

    def request(self, note: Note, message_id: str) -> Request:
        # In rich text, a mention or a link is an element of its own kind.
        words = {"type": "text", "text": note.text}
        literal = {"type": "rich_text_preformatted", "elements": [words]}
        body: dict[str, Json] = {
            "blocks": [{"type": "rich_text", "block_id": note.mark, "elements": [literal]}],
            # For notifications. Slack parses it, so it is only the line that Volery wrote.
            "text": html.escape(note.text.partition("\n")[0], quote=False),
            "parse": "none",
        }
        if message_id:
            body["channel"], _, body["ts"] = message_id.partition("/")
            return Request("POST", "chat.update", body)
        body |= {"channel": self.target, "unfurl_links": False, "unfurl_media": False}
        return Request("POST", "chat.postMessage", body)

    def answer(self, body: Json, headers: Mapping[str, str], message_id: str) -> Answer:
        match body:
            case {"ok": True, "channel": str(channel), "ts": str(ts)}:
                return Answer(f"{channel}/{ts}")  # An edit needs the channel's id, not its name.
            case {"error": str(error)}:
                gone = error in ("message_not_found", "edit_window_closed", "cant_update_message")
                return Answer(error=error, gone=gone)
        return Answer()

    def history(self) -> Request:
        query = {"channel": self.target, "limit": _SEARCHED}
        return Request("GET", "conversations.history", query=query)

    def copies(self, history: Json, note: Note) -> Iterator[str]:
        match history:
            case {"messages": [*messages]}:
                for message in messages:
                    match message:
                        case {"ts": str(ts), "blocks": [{"block_id": note.mark}]}:
                            yield f"{self.target}/{ts}"


class Telegram(Vendor):
    """https://core.telegram.org/bots/api#editmessagetext"""

    base_url = "https://api.telegram.org"

    def request(self, note: Note, message_id: str) -> Request:
        length = len(note.text.encode("utf-16-le")) // 2
        body: dict[str, Json] = {
            "chat_id": self.target,
            "text": note.text,
            # Telegram finds @names, links and /commands in plain text, but not inside `pre`.
            "entities": [{"type": "pre", "offset": 0, "length": length}],
            "link_preview_options": {"is_disabled": True},
        }
        if message_id:
            body["message_id"] = int(message_id)
        method = "editMessageText" if message_id else "sendMessage"
        return Request("POST", f"bot{self.token}/{method}", body)

    def answer(self, body: Json, headers: Mapping[str, str], message_id: str) -> Answer:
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
    _EPOCH_MS = 1_420_070_400_000

    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bot {self.token}", "User-Agent": "DiscordBot (volery, 1)"}

    def request(self, note: Note, message_id: str) -> Request:
        body: dict[str, Json] = {
            "content": self._block(note.text),
            "allowed_mentions": {"parse": []},
            "flags": self._SUPPRESS_EMBEDS,
        }
        path = f"channels/{self.target}/messages"
        if message_id:
            return Request("PATCH", f"{path}/{message_id}", body)
        return Request("POST", path, body | {"nonce": note.mark, "enforce_nonce": True})

    def answer(self, body: Json, headers: Mapping[str, str], message_id: str) -> Answer:
        match body:
            case {"id": str(found)}:
                is_spent = headers.get("x-ratelimit-remaining") == "0"
                return Answer(found, wait=_seconds(headers, "x-ratelimit-reset-after") * is_spent)
            case {"retry_after": int(wait) | float(wait)}:
                return Answer(wait=wait)
            case {"message": str(error)}:
                return Answer(error=error, gone=body.get("code") == self._UNKNOWN_MESSAGE)
        return Answer()

    def history(self) -> Request:
        return Request("GET", f"channels/{self.target}/messages", query={"limit": _SEARCHED})

    def copies(self, history: Json, note: Note) -> Iterator[str]:
        """A nonce is kept for only a few minutes. An id begins with the time of its message."""
        first = int(1000 * note.since - self._EPOCH_MS) << 22
        for message in history if isinstance(history, list) else ():
            match message:
                case {"id": str(found), "content": content, "author": {"bot": True}}:
                    if content == self._block(note.text) and int(found) >= first:
                        yield found

    def _block(self, text: str) -> str:
        # A backtick could end the block. An invitation is drawn by the app, not as an embed.
        literal = re.sub(r"(?i)(discord[\w.]*)/", "\\1\u200b/", text.replace("`", "'"))
        return f"```\n{literal}\n```"


VENDORS: dict[str, type[Vendor]] = {"slack": Slack, "telegram": Telegram, "discord": Discord}


def interpret(
    vendor: Vendor, status: int, headers: Mapping[str, str], raw: bytearray, message_id: str
) -> Answer:
    try:
        body = msgspec.json.decode(raw)
    except (ValueError, RecursionError):
        body = None
    answer = vendor.answer(body, headers, message_id)
    answer.wait = answer.wait or _seconds(headers, "retry-after")
    answer.error = answer.error or f"an unexpected reply, with status {status}"
    answer.body = body
    return answer


def _seconds(headers: Mapping[str, str], name: str) -> float:
    value = headers.get(name, "")
    return float(value) if re.fullmatch(r"\d{1,9}(\.\d+)?", value) else 0.0
