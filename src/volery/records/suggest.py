"""The hint that ends an error about a misspelt name."""

from collections.abc import Iterable
from difflib import get_close_matches

_LONGEST_WORD = 200


def closest(word: str, choices: Iterable[str]) -> list[str]:
    """The best match in any letter case, or none."""
    spellings = {choice.casefold(): choice for choice in choices}
    matches = get_close_matches(word[:_LONGEST_WORD].casefold(), spellings, n=1)
    return [spellings[match] for match in matches]


def nearest(word: str, choices: Iterable[str]) -> str:
    """` Did you mean "x"?`, to append to a sentence, or "" when no choice is close."""
    return "".join(f' Did you mean "{match}"?' for match in closest(word, choices))
