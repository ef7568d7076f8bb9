"""Text as it is copied from a chat."""

import re

_FENCED = re.compile(r"(?P<before>\s*+)`{3,}+\w*+ *+(?P<inside>[\r\n].*[\r\n])`{3,}", re.DOTALL)


def unfenced(text: str) -> str:
    """Without a Markdown fence around the whole of it. Each line keeps its number."""
    fenced = _FENCED.fullmatch(text.rstrip())
    return fenced["before"] + fenced["inside"] if fenced else text
