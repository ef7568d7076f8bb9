import random

import msgspec
import pytest

from volery.records.errors import ScriptError
from volery.scripts.engines.javascript.pages import PageChain


def test_a_chain_replays_to_the_image_and_rebases_once_it_outgrows_it():
    rng, memory = random.Random(1), bytearray(65536)
    pages, chain, rebases = PageChain("build"), [], 0
    for step in range(120):
        if step % 50 == 49:
            memory += rng.randbytes(65536)
        at = rng.randrange(len(memory) - 5000)
        memory[at : at + 5000] = rng.randbytes(5000)
        with memoryview(memory) as view:
            snapshot = pages.record(view, hook=7)
        chain = [snapshot] if snapshot.whole else [*chain, snapshot]
        rebases += snapshot.whole
        pages = PageChain.replay(chain)
        assert (pages.image, pages.hook) == (memory, 7)
        assert sum(len(part.data) for part in chain[1:-1]) <= len(memory)
    assert 2 < rebases < 12


async def test_a_script_goes_on_from_each_snapshot(start, restore):
    script = await start(
        "const seen = [Math.random()]; log(seen[0]);"
        "while (seen.length < 6) seen.push(await agents.run('next')); return seen"
    )
    drawn, chain = float(script.params("log")[0]["message"]), []
    for id in range(1, 6):
        chain.append(await script.engine.snapshot())
        script = await restore(chain)
        await script.reply({id: id})
    assert script.value == [drawn, 1, 2, 3, 4, 5]
    assert [part.whole for part in chain] == [True, False, False, False, False]
    assert len(chain[-1].data) < len(chain[0].data) / 3


async def test_a_higher_limit_lets_a_script_go_on(start, restore):
    source = "await agents.run('a'); const big = new Uint8Array(2e7); await agents.run('b')"
    script = await start(source, memory=8 << 20)
    chain = [await script.engine.snapshot()]
    with pytest.raises(ScriptError, match="memoryLimitBytes"):
        await script.reply({1: ""})

    script = await (await restore(chain, memory=64 << 20)).reply({1: ""})
    assert script.calls[0][0] == 2
    chain.append(await script.engine.snapshot())
    with pytest.raises(ScriptError, match="memoryLimitBytes") as caught:
        await restore(chain, memory=8 << 20)
    assert caught.value.resumable


async def test_a_damaged_chain_is_refused(start, restore):
    engine = (await start("await agents.run('a')")).engine
    whole, change = await engine.snapshot(), await engine.snapshot()
    flipped = whole.data[:999] + bytes([whole.data[999] ^ 1]) + whole.data[1000:]
    for chain in [], [change], [msgspec.structs.replace(whole, data=flipped)]:
        with pytest.raises(ScriptError, match="damaged"):
            await restore(chain)
