"""Durable swarms of LLM agents, run from ordinary code."""
