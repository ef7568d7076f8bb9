import pytest

from volery.records.errors import UsageError
from volery.records.messages import ToolSpec
from volery.tools.policy import check_grants, grant_for, permission
from volery.tools.protocol import Effect, Tool

READ = Tool(ToolSpec("read", "", {}), Effect.READ, None)
EDIT = Tool(ToolSpec("edit", "", {}), Effect.WRITE, None)
ISSUE = Tool(ToolSpec("mcp__Git_Hub__open", "", {}), Effect.EXTERNAL, None, "Git.Hub")
LOOKALIKE = Tool(ToolSpec("mcp__shell__run", "", {}), Effect.EXTERNAL, None, "shell")


@pytest.mark.parametrize(
    ("tool", "policy", "words", "expected"),
    [
        (READ, {}, "", "allow"),
        (READ, {"read": "ask"}, "", "ask"),
        (EDIT, {}, "shell,network", "ask"),
        (EDIT, {}, "Shell, WRITE", "allow"),
        (EDIT, {"edit": "ask"}, "edit", "allow"),
        (EDIT, {"e*": "deny", "edit": "allow"}, "write", "deny"),
        (ISSUE, {}, "write,shell,network", "ask"),
        (ISSUE, {}, "git.hub", "allow"),
        (ISSUE, {}, "mcp__Git_Hub__open", "allow"),
        (ISSUE, {"mcp__*": "allow"}, "", "allow"),
        (ISSUE, {"mcp__git_hub__open": "ask", "mcp__*": "allow"}, "", "ask"),
        (LOOKALIKE, {}, "shell", "ask"),
    ],
)
def test_permission(tool, policy, words, expected):
    assert permission(tool, policy, check_grants([words], ["Git.Hub", "shell"])) == expected


@pytest.mark.parametrize("tool", [READ, EDIT, ISSUE, LOOKALIKE])
def test_the_suggested_word_grants_the_tool(tool):
    grants = check_grants([grant_for(tool)], ["Git.Hub", "shell"])
    assert permission(tool, {"*": "ask"}, grants) == "allow"


def test_a_typo_gets_the_nearest_word():
    with pytest.raises(UsageError, match="Did you mean 'network'"):
        check_grants(["write", "netwrok"], [])
