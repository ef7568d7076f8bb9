"""The built-in tools on a scratch workspace, called as a script or a model calls them."""

from dataclasses import replace

import pytest

from volery.config.schema import Tools
from volery.host.processes import Supervisor
from volery.records.errors import ToolError
from volery.tools.builtin import builtin_tools
from volery.tools.protocol import ToolContext


class Toolbox:
    def __init__(self, folder):
        self.workspace = folder / "workspace"
        self.workspace.mkdir()
        self.settings = Tools()
        hidden = (self.workspace / "deep" / "state",)
        supervisor = Supervisor(folder / "lock")
        self.context = ToolContext(self.workspace, hidden, supervisor, for_model=False)

    def put(self, files):
        for name, content in files.items():
            path = self.workspace / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    async def result(self, name, arguments, **context):
        tool = next(tool for tool in builtin_tools(self.settings) if tool.spec.name == name)
        return await tool.run(arguments, replace(self.context, **context))

    async def call(self, name, **arguments):
        return (await self.result(name, arguments)).value

    async def shown(self, name, **arguments):
        return (await self.result(name, arguments, for_model=True)).for_model()

    async def error(self, name, **arguments):
        with pytest.raises(ToolError) as caught:
            await self.call(name, **arguments)
        return caught.value
