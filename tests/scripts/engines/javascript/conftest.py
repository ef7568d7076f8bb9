import json
from dataclasses import dataclass

import msgspec
import pytest

from volery.records.scripts import Answer, Language, Program
from volery.scripts.engines.javascript import JavaScriptEngine
from volery.scripts.engines.protocol import Returned, Step


@dataclass
class Script:
    """An engine, and all that its script has done so far."""

    engine: JavaScriptEngine
    calls: list
    ending: object = None

    def take(self, step: Step):
        self.calls += [(call.id, call.op, json.loads(bytes(call.params))) for call in step.calls]
        self.ending = step.ending
        return self

    async def deliver(self, ok, values):
        answers = [Answer(id, ok, msgspec.Raw(json.dumps(value))) for id, value in values.items()]
        return self.take(await self.engine.deliver(answers))

    async def answer(self, values):
        return await self.deliver(True, values)

    async def reply(self, values, spent=0):
        return await self.answer({id: {"value": v, "spent": spent} for id, v in values.items()})

    async def reject(self, id, name="SwarmAgentError", **fields):
        return await self.deliver(False, {id: {"name": name, "message": "it broke", **fields}})

    def params(self, op):
        return [params for _, name, params in self.calls if name == op]

    @property
    def value(self):
        assert isinstance(self.ending, Returned), self.ending
        return json.loads(self.ending.value)

    @property
    def error(self):
        return self.ending.message


@pytest.fixture
async def make(engine_cache, tmp_path):
    engines = []

    def make(
        source, name="job.js", timeout_ms=30_000, memory=64 << 20, cache=engine_cache, **fields
    ):
        language = Language.TYPESCRIPT if name.endswith(".ts") else Language.JAVASCRIPT
        engine = JavaScriptEngine(
            Program(name, language, source, **fields),
            timeout_ms=timeout_ms,
            memory_limit_bytes=memory,
            cache_dir=cache,
            runtimes_dir=tmp_path / "runtimes",
        )
        engines.append(engine)
        return engine

    yield make
    for engine in engines:
        await engine.close()


@pytest.fixture
def start(make):
    async def start(source, *args, **options):
        engine = make(source, *args, **options)
        return Script(engine, []).take(await engine.start())

    return start


@pytest.fixture
def restore(make):
    async def restore(chain, **options):
        engine = make("", **options)
        await engine.restore(chain)
        return Script(engine, [])

    return restore
