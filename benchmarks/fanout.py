# ruff: noqa: F704, F821
"""fanout.js as a Python script, for `volery run`."""

schema = {"type": "object", "properties": {"double": {"type": "integer"}}, "required": ["double"]}
results = await asyncio.gather(
    *[agents.run(f"Double the number #{number}", schema=schema) for number in range(args["n"])]
)
[result["double"] for result in results]
