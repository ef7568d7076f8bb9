"""The seven built-in tools. Every request carries their descriptions, so each word counts."""

from functools import partial

from volery.config import schema
from volery.tools import files, search
from volery.tools.define import Arguments, Count, define, in_thread
from volery.tools.protocol import Effect, Tool, ToolContext, ToolResult
from volery.tools.shell import Shell, shell
from volery.tools.sizes import paged


class WebFetch(Arguments):
    url: str
    page: Count = 1


async def web_fetch(hosts: list[str], arguments: WebFetch, context: ToolContext) -> ToolResult:
    from volery.tools.web import fetch_text

    text = await fetch_text(arguments.url, hosts, context.supervisor)
    return ToolResult(paged(text, arguments.page, context))


def builtin_tools(settings: schema.Tools) -> list[Tool]:
    return [
        define(
            "read",
            "Read a workspace file. offset: first line, from 1. limit: lines.",
            Effect.READ,
            files.Read,
            in_thread(files.read),
        ),
        define(
            "glob",
            "List the files that match a pattern such as src/**/*.{js,ts}.",
            Effect.READ,
            search.Glob,
            in_thread(search.glob),
        ),
        define(
            "grep",
            "Find lines by regular expression (RE2) under path, in files that match glob.",
            Effect.READ,
            search.Grep,
            in_thread(search.grep),
        ),
        define(
            "write",
            "Create or overwrite a file.",
            Effect.WRITE,
            files.Write,
            in_thread(files.write),
        ),
        define(
            "edit",
            "Replace exact text that is in a file once, unless replaceAll.",
            Effect.WRITE,
            files.Edit,
            in_thread(files.edit),
        ),
        define(
            "shell",
            "Run a bash command in the workspace, sandboxed. .git is read-only. "
            "Background jobs and temporary files end with it.",
            Effect.SHELL,
            Shell,
            partial(shell, settings.shell),
        ),
        define(
            "web_fetch",
            "Get a public web page as text.",
            Effect.NETWORK,
            WebFetch,
            partial(web_fetch, settings.web_fetch.allow_hosts),
        ),
    ]
