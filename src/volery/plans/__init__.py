"""Tasks with gates on a git repository, run by a lead and its lanes.

`journal` is all that happens, `state` is its sum, and `agenda` and `rules` decide from that sum
alone. `conductor` carries their decisions out, on the swarm's own children.
"""
