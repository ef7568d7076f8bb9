"""Scripts: sandboxed engines, the bridge to the swarm, and checkpoints."""
