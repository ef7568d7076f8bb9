"""Kill -9 at seeded moments. VOLERY_TEST_KILLS sets how many; the default is a short run."""

import asyncio
import os
import random
import time
from collections import Counter

import pytest

from tests.support.volery import wait_for

KILLS, KILLS_A_SWARM = int(os.environ.get("VOLERY_TEST_KILLS", "10")), 5
ITEMS, WIDTH = 40, 6
# Every prompt is unique to one pass through the script, so one that was launched from a path that
# the script then did not take shows up as a child that nothing accounts for.
SCRIPT = """
const ask = async name => {
  const prompt = `${name} ${Math.random()} ${Date.now()}`;
  return { prompt, answer: await agents.run(prompt) };
};
const item = async n => {
  const pair = [ask(`${n}a`), ask(`${n}b`)];
  const winner = await Promise.race(pair);
  if (Math.random() < 0.3) await new Promise(wake => setTimeout(wake, Math.random() * 20));
  const chat = await agents.session("Second stage");
  const prompt = `${n}c after ${winner.prompt} ${Math.random()}`;
  return [...await Promise.all(pair), { prompt, answer: await chat.send(prompt) }];
};
return (await Promise.all(Array.from({ length: args }, (_, n) => item(n)))).flat();
"""


@pytest.mark.parametrize("seed", range(KILLS // KILLS_A_SWARM))
def test_nothing_is_lost_or_doubled(volery, model, seed):
    chance, delays = random.Random(seed), random.Random(seed)

    async def respond(request):
        await asyncio.sleep(delays.random() * 0.02)
        return f"to {request.prompt}"

    model.respond = respond
    process = volery.start_run(SCRIPT, "--args", ITEMS, "--id", "a", "--max-concurrent", WIDTH)
    finished_at = []
    for _ in range(KILLS_A_SWARM):
        enough = len(model.requests) + chance.randint(1, 14)
        wait_for(lambda: len(model.requests) >= enough or process.poll() is not None)  # noqa: B023
        time.sleep(chance.random() * 0.01)
        process.kill()
        process.wait()
        done = {child["prompt"] for child in volery.children("a") if child["status"] == "done"}
        finished_at.append((len(model.requests), done))
        process = volery.start("resume", "a")
    calls = process.finish().json

    assert all(call["answer"] == f"to {call['prompt']}" for call in calls)
    prompts = sorted(call["prompt"] for call in calls)
    assert len(prompts) == 3 * ITEMS
    assert sorted(child["prompt"] for child in volery.children("a")) == prompts
    sent = [request.prompt for request in model.requests]
    assert sorted(Counter(sent)) == prompts
    assert len(sent) - len(prompts) <= WIDTH * KILLS_A_SWARM
    for position, done in finished_at:
        assert done.isdisjoint(sent[position:])
