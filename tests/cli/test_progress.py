import pytest

from volery.cli.dots import Dots
from volery.cli.progress import Lines
from volery.records.events import Downloading


@pytest.mark.parametrize("kind", [Lines, Dots])
def test_a_download_has_a_bar_until_it_ends(kind, capsys, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    view = kind()
    view.board.apply(Downloading("local/of/before", 1, 2))
    shown = []
    for done in (100_000_000, 200_000_000):
        view.hear(Downloading("local/a/b", done, 200_000_000))
        view.frame()
        shown.append(capsys.readouterr().err)
    view.close()
    assert "Downloading local/a/b ██████░░░░░░ 100/200 MB" in shown[0]
    assert "before" not in shown[0] and "Downloading" not in shown[1]
