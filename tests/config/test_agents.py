from volery.config.agents import Roster
from volery.config.loading import parse_settings
from volery.records.swarms import Grant


def test_settings_and_flags_are_clamped_to_their_ceilings():
    swarm = dict.fromkeys(["maxChildrenPerGroup", "waitTimeoutSecondsMax"], 10**9)
    tools = {"swarm": swarm, "codeMode": {"maxPendingToolCalls": 129}}
    flags = Grant(max_concurrent=1_001, max_total=100_001)
    main = Roster(parse_settings({"tools": tools}, "test"), flags).main
    assert (main.swarm.max_concurrent, main.swarm.max_total_per_group) == (1_000, 100_000)
    assert main.swarm.max_children_per_group == 10_000
    assert main.swarm.wait_timeout_seconds_max == 86_400
    assert main.code.max_pending_tool_calls == 128
