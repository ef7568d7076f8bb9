from volery.channels.bulletin import Bulletin
from volery.gateway.gateway import new_header
from volery.records.children import Status
from volery.records.events import Changed, Ended, Expected, Spawned, Spent
from volery.records.messages import Usage
from volery.records.swarms import Grant, SwarmKind, SwarmStatus


def test_a_group_that_failed_stays_ended_when_the_swarm_goes_on():
    bulletin = Bulletin(new_header("s", SwarmKind.SCRIPT, "job", Grant()), ())
    bulletin.apply(Expected("a", 5))
    [topic] = bulletin.apply(Spawned("s.1", "a", "key1", "swarm:s"))
    bulletin.apply(Spent("s.1", Usage(1000, 200, 0.5)))
    bulletin.apply(Ended("s.1", Status.DONE))
    assert bulletin.text(topic).endswith("4 queued, 1 done\n1,200 tokens, $0.50")
    bulletin.apply(Changed(SwarmStatus.FAILED, "It threw."))
    bulletin.apply(Changed(SwarmStatus.RUNNING))
    assert topic in bulletin.apply(Spawned("s.2", "b", "key2", "swarm:s"))
    assert bulletin.text(topic).startswith("Swarm s: group ended")
    assert "queued" not in bulletin.text(topic)
