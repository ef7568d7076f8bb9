import pytest

from volery.records.errors import ScriptError

TYPES = """export interface Row {
  label: string;
  rows: Row[];
}
export type Pair<T> = [T, T];
export enum Mood { Good, Bad }
declare const elsewhere: number;
class Box<T> {
  constructor(private readonly item: T) {}
  open(): T { return this.item; }
}
const pair = [Mood.Bad, new Box<number>(2).open()] satisfies Pair<number>;
"""


async def test_types_are_stripped(start):
    assert (await start(TYPES + "return pair as unknown;", "job.ts")).value == [1, 2]


@pytest.mark.parametrize("source", ["", "// nothing", "type A = 1;", "export {};"])
async def test_a_script_without_code_returns_null(start, source):
    assert (await start(source, "job.ts")).value is None


async def test_lines_that_the_transformer_joins_are_told_apart(start):
    source = TYPES + "pair\n  .map((n: number) => n)\n  .map((n: number) => JSON.parse('{'));"
    assert (await start(source, "job.ts")).error.splitlines()[1] == "    at job.ts:15"


@pytest.mark.parametrize("failing", [1, 57, 200])
async def test_lines_are_found_in_a_long_repetitive_script(start, failing):
    calls = "".join(
        f"const v{n}: Promise<string> =\n  agents.run<string>('same' as string);\n\n"
        for n in range(1, 201)
    )
    script = await start(f"{calls}await v{failing};", "job.ts")
    assert (await script.reject(failing)).error.endswith(f"job.ts:{failing * 3 - 1}")


async def test_a_very_long_script_runs_and_names_its_line(start):
    body = "".join(f"const v{n}: number =\n  {n};\n" for n in range(8_000))
    script = await start(f"{body}JSON.parse('{{');\nlog('after');", "job.ts")
    assert script.error.endswith("job.ts:16001")


async def test_deep_nesting_is_an_error(make):
    with pytest.raises(ScriptError, match="too deeply nested"):
        await make("(" * 100_000, "job.ts").check()
