"""Sandboxes that run a script, and can be snapshotted while it waits."""
