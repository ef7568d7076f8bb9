"""Tasks with gates on a git repository, run by a lead and its lanes.

`journal` is all that happens, `state` is its sum, and `agenda` and `rules` decide from that sum
alone. `conductor` carries their decisions out, on the swarm's own children.

    from a file to a contract   markup, reading, contract; checking tries it out
    the record                  journal, acts, transitions, state, logbook
    the decisions               agenda, rules, bar
    the agents                  crew, posts, kit, door, outside; briefs and letters speak to them
    git and the gates           workshop, branches, bench, gates, publishing
    for people                  telling, view, report, requests, drill
"""
