"""Text of a set width, for a terminal or a chat."""


def clip(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"


def bar(filled: int, width: int) -> str:
    return ("█" * filled).ljust(width, "░")
