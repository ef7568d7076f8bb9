"""Who waits, who is retried and who is blamed."""

import asyncio
import itertools
import random

import pytest

from tests.support.clock import now, run
from volery.accounts.pacing import Pacer
from volery.models.protocol import Reply
from volery.records.errors import Fault, ModelError
from volery.records.messages import AssistantMessage, RateHint, Usage

OK = Reply(AssistantMessage("ok"), Usage())
BROKEN = ModelError("upstream broke", Fault.TRANSIENT)
REFUSED = ModelError("slow down", Fault.THROTTLED)


class Sender:
    """Gives each outcome in turn, and the last one for ever."""

    def __init__(self, *outcomes, seconds=0.1):
        self.outcomes, self.seconds = (
            itertools.chain(outcomes, itertools.repeat(outcomes[-1])),
            seconds,
        )
        self.times, self.notices = [], []

    async def __call__(self):
        self.times.append(now())
        await asyncio.sleep(self.seconds)
        if isinstance(outcome := next(self.outcomes), Exception):
            raise outcome
        return outcome


@pytest.fixture
def ask():
    pacer = Pacer(random.Random(0))

    async def ask(*senders, after=0, probe=None):
        """Sends them one after another. Returns the last reply, or the first error."""
        await asyncio.sleep(after)
        try:
            return [await pacer.request(s, s.notices.append, probe) for s in senders][-1]
        except ModelError as error:
            return error

    return ask


def together(*coroutines):
    async def gather():
        return await asyncio.gather(*coroutines)

    return run(gather())


def test_a_request_without_trouble_never_yields_to_the_loop():
    async def send():
        return OK

    async def scenario():
        with pytest.raises(StopIteration) as finished:
            Pacer().request(send, pytest.fail).send(None)
        return finished.value.value

    assert run(scenario()) is OK


@pytest.mark.parametrize("fault", sorted(set(Fault) - {Fault.THROTTLED, Fault.TRANSIENT}))
def test_other_faults_pass_through(ask, fault):
    error = ModelError("no", fault)
    assert run(ask(Sender(error, OK))) is error


def test_a_passing_error_is_retried_with_a_notice(ask):
    sender = Sender(BROKEN, BROKEN, OK)
    assert run(ask(sender)) is OK
    assert sender.notices == ["trying again: upstream broke"] * 2


def test_everyone_waits_out_a_retry_after(ask):
    first, second = Sender(ModelError("wait", Fault.THROTTLED, 30), OK), Sender(OK)
    assert together(ask(first), ask(second, after=1)) == [OK, OK]
    assert 30 < first.times[1] < 31
    assert 30 < second.times[0] < 31


def test_a_hint_spares_a_refusal(ask):
    sender = Sender(Reply(OK.message, Usage(), RateHint(0, 3)), OK)
    run(ask(sender, sender))
    assert sender.times == pytest.approx([0, 3])


def test_a_back_off_ends_at_the_hinted_reset(ask):
    sender = Sender(Reply(OK.message, Usage(), RateHint(0, 41)), REFUSED)
    run(ask(sender, sender))
    assert pytest.approx(41) in sender.times


def test_a_weekly_limit_is_a_spent_quota(ask):
    error = run(ask(Sender(ModelError("weekly limit", Fault.THROTTLED, 86400), OK)))
    assert (error.fault, str(error), error.retry_after) == (Fault.QUOTA, "weekly limit", 86400)


@pytest.mark.parametrize(
    ("failure", "answers", "seconds"),
    [(BROKEN, 0, 10), (BROKEN, 1, 40), (REFUSED, 0, 150), (REFUSED, 1, 320)],
)
def test_a_provider_that_stays_down_fails_no_child(ask, failure, answers, seconds):
    senders = [Sender(*[OK] * answers, failure) for _ in range(32)]
    errors = together(*(ask(sender, sender) for sender in senders))
    assert {error.fault for error in errors} == {Fault.UNAVAILABLE}
    assert all(str(failure) in str(error) for error in errors)
    assert max(sender.times[-1] for sender in senders) < seconds
    assert run(ask(Sender(OK))) is OK


@pytest.mark.parametrize("failure", [BROKEN, REFUSED])
def test_a_request_that_fails_beside_answered_ones_is_blamed(ask, failure):
    error, reply = together(ask(Sender(failure)), ask(*[Sender(OK, seconds=1)] * 100))
    assert (error.fault, reply) == (Fault.REQUEST, OK)
    assert str(failure) in str(error)


@pytest.mark.parametrize("seconds", [0.01, 100])
def test_the_last_children_are_blamed_if_others_were_answered_beside_them(ask, seconds):
    *errors, _ = together(
        ask(Sender(BROKEN)), ask(Sender(BROKEN)), ask(Sender(OK, seconds=seconds))
    )
    assert [error.fault for error in errors] == [Fault.REQUEST] * 2


@pytest.mark.parametrize(
    ("probed", "fault"),
    [(None, Fault.UNAVAILABLE), (BROKEN, Fault.UNAVAILABLE), (OK, Fault.REQUEST)],
)
def test_only_a_probe_can_blame_a_link_of_a_chain(ask, probed, fault):
    assert run(ask(Sender(OK), Sender(BROKEN), probe=probed and Sender(probed))).fault is fault


def test_cancellations_and_foreign_errors_give_their_seat_back(ask):
    async def scenario():
        await asyncio.gather(ask(Sender(OK, seconds=1)), ask(Sender(REFUSED, OK)))  # one seat
        sending, admitted, queued = (asyncio.create_task(ask(Sender(OK))) for _ in range(3))
        await asyncio.sleep(0.01)
        queued.cancel()
        sending.cancel()
        await asyncio.sleep(0)  # the seat has passed on, and its taker has not yet woken
        admitted.cancel()
        with pytest.raises(KeyError):
            await ask(Sender(KeyError()))
        return await ask(Sender(OK))

    assert run(scenario()) is OK
