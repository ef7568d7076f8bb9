"""Asking a model of a catalog, in one line."""

import msgspec
import pytest

from volery.config.schema import Models
from volery.models.catalog import Catalog
from volery.models.protocol import ModelRequest
from volery.records.errors import ModelError
from volery.records.messages import ToolSpec, UserMessage

READ = ToolSpec(
    "read", "Read a file.", {"type": "object", "properties": {"path": {"type": "string"}}}
)


class Client:
    def __init__(self, settings, name, environ, cache_dir):
        self.catalog = Catalog(msgspec.convert(settings, Models), environ, cache_dir)
        self.name = name
        self.heard = []

    @property
    def model(self):
        return self.catalog.get(self.name)

    async def ask(self, *messages, system="Be brief.", **options):
        said = [UserMessage(m) if isinstance(m, str) else m for m in messages or ["hello"]]
        return await self.model.complete(ModelRequest(system, said, **options), self.heard.append)

    async def error(self, *messages, **options):
        with pytest.raises(ModelError) as caught:
            await self.ask(*messages, **options)
        return caught.value
