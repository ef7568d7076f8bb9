"""What a session's next turn is told of its earlier ones."""

from collections.abc import Sequence

from volery.records.children import Child, Status, Step
from volery.records.messages import UserMessage
from volery.store.reading import SwarmReader


def history_of(read: SwarmReader, turns: Sequence[Child]) -> list[Step]:
    """It begins at the last handoff, whose packet stands for all that came before."""
    done = [turn for turn in turns if turn.status is Status.DONE]
    start = max((at for at, turn in enumerate(done) if turn.attempts > 1), default=0)
    steps: list[Step] = []
    for turn in done[start:]:
        prompt = read.attempts(turn.number)[-1].prompt if turn.attempts > 1 else None
        steps.append(Step((UserMessage(prompt or read.task(turn.number).prompt),)))
        steps += read.steps(turn.number, turn.attempts)
    return steps
