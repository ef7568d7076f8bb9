import csv
import io

import pytest

from volery.cli.tables import check_out, read_args, write_rows, write_value
from volery.records.errors import UsageError


def cells(rows):
    write_rows(iter(rows), stream := io.StringIO(), "csv")
    return list(csv.reader(io.StringIO(stream.getvalue(), newline="")))


@pytest.mark.parametrize("name", ["o.json", "o.jsonl", "o.CSV"])
def test_what_is_written_reads_back(tmp_path, name):
    rows = [{"id": "007", "text": 'é, "x"\ny\u2028'}, {"id": "8", "text": ""}]
    write_value(rows, tmp_path / name)
    assert read_args(f"@{tmp_path / name}") == rows
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(1)", "\t=1", " \n=1", "\uff1d1"])
def test_text_cannot_become_a_formula(text):
    assert cells([{text: text}]) == [["'" + text], ["'" + text]]


def test_a_semicolon_cannot_start_a_formula():
    assert cells([{"a": "x;=1+1; y"}])[1] == ["x;'=1+1; y"]


def test_numbers_stay_numbers_and_every_key_gets_a_column():
    rows = [{"a": -3, "b": "-1.5"}, {"c": [1], "a": None, "b": True}]
    assert cells(rows) == [["a", "b", "c"], ["-3", "-1.5", ""], ["", "true", "[1]"]]


def test_plain_values_get_one_column(tmp_path):
    write_value(["x", 2], tmp_path / "o.csv")
    assert (tmp_path / "o.csv").read_bytes() == "\ufeffvalue\r\nx\r\n2\r\n".encode()


@pytest.mark.parametrize(
    ("name", "message"),
    [("o.xlsx", "must end in"), ("no/o.csv", "no folder"), ("dir.csv", "not a regular file")],
)
def test_a_bad_place_is_refused(tmp_path, name, message):
    (tmp_path / "dir.csv").mkdir()
    with pytest.raises(UsageError, match=message):
        check_out(tmp_path / name)
