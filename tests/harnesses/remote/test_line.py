"""Temporal may deliver a frame twice, or to a gateway that has not seen the ones before it."""

import random

import pytest

from volery.config.placement import Profile
from volery.harnesses.remote import wire
from volery.harnesses.remote.line import GatewayEnd, WorkerEnd
from volery.harnesses.remote.server import Lost
from volery.harnesses.remote.wire import Answer, Report
from volery.records.errors import UsageError

LONG = random.Random(0).randbytes(1_200_000)  # three pieces


class Stammering(WorkerEnd):
    """Sends each frame twice. The gateway restarts before the frame `restart`, counted from 1."""

    profile = Profile()

    def __init__(self, restart=None):
        super().__init__(self, "queue", "line", print)
        self.heard, self.gateway = [], GatewayEnd(self._hear)
        self._frames, self._restart = 0, restart

    async def _hear(self, report):
        self.heard.append(report)
        return Answer(pack=LONG)

    async def _carry(self, frame, patience):
        self._frames += 1
        if self._frames == self._restart:
            self.gateway = GatewayEnd(self._hear)
        await self.gateway.take(frame)
        return await self.gateway.take(frame)


@pytest.mark.parametrize(("restart", "hearings"), [(None, 1), (2, 1), (3, 1), (4, 2), (5, 2)])
async def test_each_gateway_hears_a_whole_report_at_most_once(restart, hearings):
    worker, report = Stammering(restart), Report(text=LONG.hex())
    assert (await worker.send(report)).pack == LONG
    assert worker.heard == [report] * hearings


async def test_nothing_is_heard_once_the_gateway_has_hung_up():
    worker = Stammering()
    await worker.gateway.hang_up()
    with pytest.raises(Lost):
        await worker.send(Report())
    assert not worker.heard


async def test_a_message_past_the_limit_is_an_error_in_both_directions(monkeypatch):
    monkeypatch.setattr(wire, "MAX_MESSAGE_BYTES", 1 << 20)
    worker = Stammering()
    assert "The limit is 1 MiB" in (await worker.send(Report())).error
    with pytest.raises(UsageError, match="The limit is 1 MiB"):
        await worker.send(Report(text=LONG.hex()))
