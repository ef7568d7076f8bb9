"""JSON may escape half of a surrogate pair, as of a cut emoji. UTF-8 cannot hold that."""

import re

_ESCAPE = re.compile(
    rb"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(?P<lone>\\ud[89a-f][0-9a-f]{2})",
    re.IGNORECASE,
)


def mend_surrogates(json: bytes) -> bytes:
    """Each lone half becomes U+FFFD."""
    if b"\\ud" not in json and b"\\uD" not in json:
        return json
    return _ESCAPE.sub(lambda found: rb"\ufffd" if found["lone"] else found[0], json)
