import zipfile

import pytest

from volery.cli.tables import first_rows, read_args
from volery.records.errors import UsageError

ROWS = [{"id": "007", "text": "Slow, très slow"}, {"id": "010", "text": "ok"}]


@pytest.fixture
def read(tmp_path):
    def read(name, data):
        (path := tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return read_args(f"@{path}")

    return read


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", 'id,text\n007,"Slow, très slow"\n010,ok'),
        ("T.CSV", "\ufeff id ;text;\r\n\r\n007;Slow, très slow;\r\n;;\r\n010;ok;\r\n"),
        ("t.csv", "sep=;\nid;text\n007;Slow, très slow\n010;ok\n"),
        ("t.csv", 'Tickets\nid,text\n007,"Slow, très slow"\n010,ok\n'),
        ("t.csv", "Tickets, May;\n;\nid;text\n007;Slow, très slow\n010;ok\n"),
        ("t.csv", '\n```csv\r\nid,text\r\n007,"Slow, très slow"\r\n010,ok\r\n```\r\n'),
        ("t.csv", '````\nid,text\n007,"Slow, très slow"\n010,ok\n````'),
        ("t.json", '```\n[{"id":"007","text":"Slow, très slow"},{"id":"010","text":"ok"}]\n```'),
        ("t.tsv", "id\ttext\r007\tSlow, très slow\r010\tok\r"),
        ("t.jsonl", '\ufeff{"id":"007","text":"Slow, très slow"}\r\n\r\n{"id":"010","text":"ok"}'),
        ("t.json", '\ufeff[{"id":"007","text":"Slow, très slow"},\r\n{"id":"010","text":"ok"}]'),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, name, text):
    assert read(name, text) == ROWS


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        (",a,b\n0,x\n", [{"column1": "0", "a": "x", "b": ""}]),
        ("text\nfine; thanks\nok\n", [{"text": "fine; thanks"}, {"text": "ok"}]),
        ("text\na; b\nc; d\n", None),
        ('a,b\n"1\n\n2",' + "x" * 200_000, [{"a": "1\n\n2", "b": "x" * 200_000}]),
        ('a\tb\n"So" slow\t1\n', [{"a": '"So" slow', "b": "1"}]),
        ("a,b\n", []),
    ],
    ids=["unnamed and short", "one column", "ambiguous", "long cell", "unquoted tabs", "no rows"],
)
def test_odd_shapes(read, text, rows):
    if rows is None:
        with pytest.raises(UsageError, match="may be a title or a header"):
            read("t.csv", text)
    else:
        assert read("t.csv", text) == rows


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("t.csv", "a,a\n1,2", '2 columns are named "a"'),
        ("t.csv", "a,b\n1,2\n1,2,3", "row 3, has 3 cells"),
        ("t.csv", "text\nok\nslow, bad\nok\nok", "row 3, has 2 cells"),
        ("t.csv", 'a,b\n1,"open\n2,x\n', "row 2: a quoted cell is not closed"),
        ("t.csv", "a\nb\ncafé".encode("cp1252"), "line 3, is not UTF-8"),
        ("t.csv", "a,b".encode("utf-16-le"), "not UTF-8"),
        ("t.csv", "Who,,Sum\nid,name,net\n1,a,2\n", "seems to take two rows"),
        ("t.csv", "\n", "is empty"),
        ("t.jsonl", "1\n{", "line 2, is not valid JSON"),
        ("t.xlsx", "a,b", "not an xlsx workbook"),
        ("t.xls", "", "must end in"),
    ],
)
def test_a_fault_is_named(read, name, data, message):
    with pytest.raises(UsageError, match=message):
        read(name, data)


@pytest.mark.parametrize("cell", ["a,", '"\n",'])
def test_an_endless_row_is_refused_before_it_is_split(read, cell):
    with pytest.raises(UsageError, match="row 2, has 1,000,000 or more of ','"):
        read("t.csv", "a,b\n" + cell * 1_000_000)


def test_blank_rows_count_towards_the_limit(read):
    with pytest.raises(UsageError, match="more than 2,000,000 rows"):
        read("t.csv", "\n" * 2_000_001)


def workbook(path, rows):
    with zipfile.ZipFile(path, "w") as book:
        book.writestr(
            "_rels/.rels",
            '<Relationships><Relationship Id="a" Target="xl/workbook.xml" Type="http://schemas.'
            'openxmlformats.org/officeDocument/2006/relationships/officeDocument"/></Relationships>',
        )
        sheets = '<sheets><sheet name="S" sheetId="1" r:id="s"/></sheets>'
        book.writestr("xl/workbook.xml", f'<workbook xmlns:r="r">{sheets}</workbook>')
        book.writestr(
            "xl/_rels/workbook.xml.rels",
            '<Relationships><Relationship Id="s" Target="worksheets/s.xml" Type="http://schemas.'
            'openxmlformats.org/officeDocument/2006/relationships/worksheet"/></Relationships>',
        )
        formats = '<cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs>'
        book.writestr("xl/styles.xml", f"<styleSheet>{formats}</styleSheet>")
        cells = "".join(f"<row>{row}</row>" for row in rows)
        book.writestr(
            "xl/worksheets/s.xml", f"<worksheet><sheetData>{cells}</sheetData></worksheet>"
        )
    return f"@{path}"


def words(**cells):
    return "".join(f'<c r="{at}" t="inlineStr"><is><t>{t}</t></is></c>' for at, t in cells.items())


def test_a_workbook_with_a_title_numbers_and_dates(tmp_path):
    rows = [
        words(A1="Tickets"),
        words(B3="id", C3="count", D3="day"),
        words(B4="007") + '<c r="C4"><v>12</v></c><c r="D4" s="1"><v>45352</v></c>',
    ]
    expected = [{"id": "007", "count": "12", "day": "2024-03-01"}]
    assert read_args(workbook(tmp_path / "t.xlsx", rows)) == expected


def test_a_workbook_with_one_far_cell_is_refused(tmp_path):
    with pytest.raises(UsageError, match="5,000,000 cells"):
        read_args(workbook(tmp_path / "t.xlsx", [words(A1="a"), words(Z200000="b")]))


def test_inline_json():
    assert read_args('{"a": 1}') == {"a": 1}
    with pytest.raises(UsageError, match="@FILE"):
        read_args("rows.csv")
    with pytest.raises(UsageError, match="Cannot read ~data/rows"):
        read_args("@~data/rows.csv")


def test_first_rows():
    assert first_rows([1, 2, 3], 2) == ([1, 2], 3)
    assert first_rows({"topic": "x", "rows": [1, 2]}, 1) == ({"topic": "x", "rows": [1]}, 2)
    for args in (None, "text", {"a": [], "b": []}):
        with pytest.raises(UsageError, match="--limit needs"):
            first_rows(args, 1)


def test_a_quotation_mark_is_no_separator(tmp_path):
    (tmp_path / "a.csv").write_text('sep="\nx\n')
    assert read_args(f"@{tmp_path}/a.csv") == [{'sep="': "x"}]
