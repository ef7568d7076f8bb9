"""Wires the parts together, and owns start, resume and shutdown."""
