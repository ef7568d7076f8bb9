"""What the gateway takes from a worker, which may repeat itself or be out of date."""

from unittest.mock import create_autospec

import pytest

from volery.harnesses.protocol import AttemptSpec, Port
from volery.harnesses.remote.checkouts import Checkout
from volery.harnesses.remote.visit import Visit
from volery.harnesses.remote.wire import EndTool, Report
from volery.records.children import Step
from volery.records.effects import ToolOutcome
from volery.records.errors import UsageError
from volery.records.messages import AssistantMessage, ToolCall
from volery.tools.protocol import Effect

A, B, C = (Step((AssistantMessage(text),)) for text in "abc")
SPEC = AttemptSpec(
    **dict.fromkeys(["run_id", "session_key", "model", "instructions", "prompt", "workspace"], ""),
    attempt=1,
    max_turns=9,
    allowed=frozenset({"read", "write"}),
    effects={"read": Effect.READ, "write": Effect.WRITE, "edit": Effect.WRITE},
)


@pytest.fixture
def port():
    return create_autospec(Port, instance=True)


async def test_a_step_is_recorded_once_and_stored_before_it_is_answered_for(port):
    visit = Visit(SPEC, [A], port, None, False)
    assert await visit.hear(Report(at=0, steps=[A, B]))
    assert [call.args for call in port.record.call_args_list] == [(B,)]
    port.stored.assert_awaited_once()


@pytest.mark.parametrize("report", [Report(at=0, steps=[A]), Report(at=3, steps=[C])])
async def test_a_worker_with_another_transcript_is_not_heard(port, report):
    assert await Visit(SPEC, [A, B], port, None, False).hear(report) is None
    assert not port.mock_calls


@pytest.mark.parametrize(("tool", "is_taken"), [("write", True), ("read", False), ("edit", False)])
async def test_files_come_back_only_from_a_granted_tool_that_writes(port, tool, is_taken):
    checkout = create_autospec(Checkout, instance=True)
    ending = EndTool(ToolCall("1", tool, "{}"), "1", ToolOutcome("ok"), b"a patch")
    await Visit(SPEC, [], port, checkout, False).hear(Report(ending))
    assert checkout.impose.called == is_taken


def test_a_workspace_cannot_lead_out_of_the_workers_copy(tmp_path):
    (tree := tmp_path / "tree").mkdir()
    (tree / "link").symlink_to(tmp_path)
    for prefix in ("../out", "link/out"):
        with pytest.raises(UsageError, match="leads out"):
            Checkout(None, tree, None, None, "", "").make_workspace(prefix)
