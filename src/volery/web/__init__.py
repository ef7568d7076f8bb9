"""The server: the Control UI, its JSON API, and the swarms that run detached."""
