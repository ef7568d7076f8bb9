import pytest

from volery.records.errors import ScriptError

both_languages = pytest.mark.parametrize("name", ["job.js", "job.ts"])


@both_languages
@pytest.mark.parametrize(
    "statement",
    [
        "throw new Error('mine');",
        "empty.a.b;",
        "const value = empty.a.b;",
        "let { value } = empty.a;",
        "const value = misspelt;",
        "if (empty.a.b) log(1);",
        "for (const item of empty.items) log(item);",
        "return empty.a.b;",
        "JSON.parse('\\n\\n\\n{');",
        "eval('\\n\\n\\n\\n\\n\\nnull.a');",
    ],
)
async def test_an_error_names_its_own_line(start, name, statement):
    source = f"const empty = {{}};\n\nlog(`Say:\nconst a = 1`);\n{statement}\nlog('after');"
    assert (await start(source, name)).error.splitlines()[1:] == [f"    at {name}:5"]


@both_languages
async def test_a_rejected_call_names_the_line_that_made_it(start, name):
    source = "function ask() {\n  return agents.run('a');\n}\nconst later = ask();\n\nawait later;"
    script = await (await start(source, name)).reject(1)
    assert script.error == f"SwarmAgentError: it broke\n    at {name}:2\n    at {name}:4"


@both_languages
@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("let b = ;", "nexpected token"),
        ("log(1 2);", "xpect"),
        ("log('open);", "string"),
        ("const b;", "initializer"),
        ("let a;", "redefinition"),
        ("import fs from 'fs';", "cannot import"),
    ],
)
async def test_a_syntax_error_names_its_line(make, name, statement, message):
    source = f"let a = `one\ntwo\nthree`;\nlog(\n  a);\n{statement}\nlog(a);\nlog(a);\n"
    with pytest.raises(ScriptError, match=rf"^SyntaxError: .*{message}.*\n    at {name}:6$"):
        await make(source, name).check()


@both_languages
async def test_an_unclosed_block_is_blamed_on_the_last_line(make, name):
    with pytest.raises(ScriptError, match=f"{name}:3$"):
        await make("log(1);\nif (args) {\n  log(2);", name).check()


@both_languages
async def test_a_bom_a_shebang_and_crlf_change_nothing(start, name):
    script = await start("\ufeff#!/usr/bin/env volery\r\nlog(`a\r\nb`);\r\nnull.a; // end", name)
    assert script.params("log") == [{"message": "a\nb"}]
    assert script.error.endswith(f"{name}:4")


@both_languages
@pytest.mark.parametrize("tag", ["", "String.raw"])
async def test_code_inside_a_prompt_is_left_as_it_is(start, name, tag):
    text = "\nexport const meta = 1\nexport type A = 1\nconst a = b\nif (a) b\nreturn a\n"
    source = f"const text = {tag}`{text}${{1}}{text}`;\nexport const meta = 2;\nreturn [text, meta]"
    assert (await start(source, name)).value == [f"{text}1{text}", 2]


async def test_statements_keep_their_meaning(start):
    source = """
        const named = () => 1
        const methods = {
          if (a) { return a },
        }
        const pick = (n) => {
          if (n === 0)
            return "zero"
          else if (n === 1, n === 2)
            return 1, "two"
          return
            "unreached"
        }
        let sum = 0
        for (
          let i = 0; i < 3; i++) sum += i
        do sum++
        while (sum < 5)
        return [named.name, methods.if(3), pick(0), pick(2), pick(1), sum]
    """
    assert (await start(source)).value == ["named", 3, "zero", "two", None, 5]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("throw { code: 1 }", 'Uncaught {"code":1}'),
        ("throw null", "Uncaught null"),
        (
            "await Promise.any([1, 2].map(async (n) => { throw new RangeError(n) }))",
            "AggregateError: all 2 failed, the first with RangeError: 1\n    at job.js:1",
        ),
        ("undeclared = 1", "ReferenceError: undeclared is not defined\n    at job.js:1"),
    ],
)
async def test_anything_thrown_is_shown(start, source, message):
    assert (await start(source)).error == message
