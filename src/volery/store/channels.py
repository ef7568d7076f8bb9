"""The messages that a swarm has in a chat."""

from typing import NamedTuple

from volery.store.writing import Store


class Post(NamedTuple):
    message_id: str
    text: str


def read_posts(store: Store, chat: str) -> dict[str, Post]:
    """By topic."""
    rows = store.read.db.rows("SELECT topic, message_id, text FROM posts WHERE chat = ?", chat)
    return {topic: Post(*post) for topic, *post in rows}


def save_post(store: Store, chat: str, topic: str, post: Post) -> None:
    store.write("REPLACE INTO posts VALUES (?, ?, ?, ?)", chat, topic, *post)
