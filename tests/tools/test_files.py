import asyncio
import os

import pytest

from volery.tools.files import file_digest
from volery.tools.sizes import MAX_BYTES
from volery.tools.workspace import open_regular

SECRETS = [".env", "a/.ENV.local", "prod.env", "id_ed25519", "tls/site.pem", ".aws/config"]


async def test_a_script_reads_the_whole_file_and_a_model_reads_pages(box):
    text = "".join(f"line {n}\n" for n in range(5000))
    box.put({"a.txt": "\ufeff" + text})
    assert await box.call("read", path="a.txt") == text
    first, footer = (await box.shown("read", path="a.txt")).rsplit("\n", 1)
    assert "page: 2" in footer
    assert first + await box.shown("read", path="a.txt", page=2) == text
    assert await box.call("read", path="a.txt", offset=3, limit="1") == "line 2\n"


async def test_results_carry_the_digest_of_the_file(box):
    path = box.workspace / "new" / "a.txt"
    assert file_digest(path) == ""
    seen = []
    for name, arguments in [
        ("write", {"content": "one"}),
        ("edit", {"oldText": "one", "newText": "two"}),
        ("read", {}),
    ]:
        result = await box.result(name, {"path": "new/a.txt", **arguments})
        assert result.files == {str(path): file_digest(path)}
        seen.append(file_digest(path))
    assert seen[0] != seen[1] == seen[2]


@pytest.mark.parametrize(
    "path", ["../outside.txt", "link", "up/outside.txt", "alias", "deep/state/db", *SECRETS]
)
async def test_forbidden_paths(box, path):
    outside = box.workspace.parent / "outside.txt"
    outside.write_text("x")
    box.put(dict.fromkeys([*SECRETS, "deep/state/db"], "x"))
    for name, target in {"link": outside, "up": "..", "alias": ".env"}.items():
        (box.workspace / name).symlink_to(target)
    assert (await box.error("read", path=path)).code == "forbidden"
    assert (await box.error("write", path=path, content="y")).code == "forbidden"
    assert (await box.error("edit", path=path, oldText="x", newText="y")).code == "forbidden"
    assert (await box.error("grep", path=path, pattern="x")).code == "forbidden"
    assert (box.workspace / path).read_text() == "x"
    assert await box.call("grep", pattern="x") == await box.call("glob", pattern="**") == []


@pytest.mark.parametrize("path", [".env.example", "id_rsa.pub", ".env/bin/activate", "keys.py"])
async def test_lookalikes_are_no_secrets(box, path):
    box.put({path: "x"})
    assert await box.call("read", path=path) == "x"


@pytest.mark.parametrize("path", [".git/hooks/pre-commit", "sub/.git", ".GIT/x", "hooks/x"])
async def test_git_metadata_is_never_written(box, path):
    box.put({".git/hooks/sample": ""})
    (box.workspace / "hooks").symlink_to(".git/hooks")
    assert "git metadata" in str(await box.error("write", path=path, content="x"))


async def test_git_s_settings_are_not_read(box):
    box.put({".git/config": "x", ".git/HEAD": "x"})
    assert await box.call("read", path=".git/HEAD") == "x"
    assert (await box.error("read", path=".git/config")).code == "forbidden"


async def test_a_workspace_inside_a_hidden_folder_is_usable(box):
    box.put({"a": "x"})
    assert (await box.result("read", {"path": "a"}, hidden=(box.workspace.parent,))).value == "x"


def test_a_symlink_swapped_in_after_the_check_is_not_followed(box):
    (box.workspace.parent / "outside").write_text("x")
    (box.workspace / "folder").symlink_to("..")
    with pytest.raises(OSError):
        open_regular(box.workspace / "folder" / "outside")


async def test_changes_keep_mode_bom_and_line_endings(box):
    box.put({"run": b"\xef\xbb\xbfa\r\nb\r\n\xe9\r\n"})
    path = box.workspace / "run"
    path.chmod(0o751)
    await box.call("edit", path="run", oldText="a\nb", newText="a\nx\nb")
    assert path.read_bytes() == b"\xef\xbb\xbfa\r\nx\r\nb\r\n\xe9\r\n"
    await box.call("write", path="run", content="c\n")
    assert path.read_bytes() == b"\xef\xbb\xbfc\r\n"
    assert path.stat().st_mode & 0o777 == 0o751
    assert list(box.workspace.iterdir()) == [path]


async def test_edit_wants_one_match(box):
    box.put({"a": "x x"})
    assert "2 times" in str(await box.error("edit", path="a", oldText="x", newText="y"))
    assert "not in a" in str(await box.error("edit", path="a", oldText="z", newText="y"))
    await box.call("edit", path="a", oldText="x", newText="y", replaceAll=True)
    assert await box.call("read", path="a") == "y y"


async def test_edits_at_the_same_time_all_land(box):
    box.put({"a": "".join(f"<{n}>" for n in range(30))})
    await asyncio.gather(
        *(box.call("edit", path="a", oldText=f"<{n}>", newText=".") for n in range(30))
    )
    assert await box.call("read", path="a") == "." * 30


async def test_what_cannot_be_read_says_why(box):
    box.put({"binary": b"\0\1", "huge": b""})
    os.truncate(box.workspace / "huge", MAX_BYTES + 1)
    os.mkfifo(box.workspace / "fifo")
    (box.workspace / "loop").symlink_to("loop")
    causes = {"binary": "not UTF-8", "huge": "16 MiB", "fifo": "not a file", ".": "folder"}
    causes |= {"missing": "No such file", "a\0": "not a path", "loop": "symbolic links"}
    for path, cause in causes.items():
        assert cause in str(await box.error("read", path=path))
    assert "not a file" in str(await box.error("write", path="fifo", content=""))
    assert await box.call("grep", pattern=".") == []


async def test_bad_arguments_are_named(box):
    error = await box.error("read", file="a")
    assert error.code == "invalid_arguments"
    assert "`file`" in str(error)
