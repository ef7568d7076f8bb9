"""Volery as an MCP server: an outside client is the parent of a swarm."""
