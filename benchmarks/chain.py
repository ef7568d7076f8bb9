# ruff: noqa: F704, F821
"""chain.js as a Python script, for `volery run`."""

schema = {"type": "object", "properties": {"double": {"type": "integer"}}, "required": ["double"]}
doubles, number = [], 0
while number < args["n"]:
    doubles.append((await agents.run(f"Double the number #{number}", schema=schema))["double"])
    number = doubles[-1] // 2 + 1
doubles  # noqa: B018
