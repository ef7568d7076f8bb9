import subprocess
import sys

from volery.config.schema import Tools
from volery.records.base import to_json
from volery.tools.builtin import builtin_tools
from volery.tools.policy import BUILTIN_NAMES


def test_all_specs_fit_in_2200_bytes():
    specs = [tool.spec for tool in builtin_tools(Tools())]
    functions = [
        {"name": s.name, "description": s.description, "parameters": s.schema} for s in specs
    ]
    assert len(to_json([{"type": "function", "function": f} for f in functions])) < 2200
    assert tuple(spec.name for spec in specs) == BUILTIN_NAMES


def test_heavy_libraries_wait_until_used():
    code = "import sys, volery.tools.builtin, volery.tools.mcp_servers; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"aiohttp", "mcp", "re2", "pathspec", "selectolax"} & set(loaded)
