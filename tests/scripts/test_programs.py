import pytest

from volery.records.errors import UsageError
from volery.scripts.programs import MAX_SOURCE_BYTES, read_program


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.js", b"", "is empty"),
        ("a.py", b"\xef\xbb\xbf \r\n", "is empty"),
        ("a.ts", b" " * MAX_SOURCE_BYTES + b"1", "over the limit of 4 MiB"),
        ("a.js", "'é'".encode("cp1252"), "not UTF-8"),
        ("a.sh", b"ls", "must end in"),
    ],
    ids=["empty", "blank", "long", "encoding", "ending"],
)
def test_a_file_that_is_no_script_is_refused(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(UsageError, match=message):
        read_program(str(tmp_path / name), tmp_path)
