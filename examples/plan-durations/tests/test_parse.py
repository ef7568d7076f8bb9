import pytest
from durations import parse


def test_each_unit():
    assert [parse(text) for text in ("2h", "5m", "90s")] == [7200, 300, 90]


@pytest.mark.parametrize("text", ["", "5", "m", "-5m"])
def test_nonsense_is_refused(text):
    with pytest.raises(ValueError, match="not a duration"):
        parse(text)
