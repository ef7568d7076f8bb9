"""From a script's file to the engine that runs it."""

from pathlib import Path

from volery.config.agents import CodeLimits
from volery.host.paths import Home
from volery.records.errors import UsageError
from volery.records.scripts import Language, Program
from volery.records.suggest import nearest
from volery.scripts.engines.protocol import Engine

MAX_SOURCE_BYTES = 4 * 1024 * 1024
SAVED_WORKFLOWS = Path(".claude", "workflows")
_LANGUAGES = {
    ".js": Language.JAVASCRIPT,
    ".mjs": Language.JAVASCRIPT,
    ".ts": Language.TYPESCRIPT,
    ".py": Language.PYTHON,
}


def read_program(name: str, workspace: Path) -> Program:
    """`name` is a path, or the name of a workflow that is saved in the workspace."""
    path = Path(name)
    saved = {file.stem: file for file in (workspace / SAVED_WORKFLOWS).glob("*.*js")}
    if not path.is_file() and name in saved:
        path = saved[name]
    try:
        with path.open("rb") as file:
            source = file.read(MAX_SOURCE_BYTES + 1)
        if len(source) > MAX_SOURCE_BYTES:
            raise UsageError(f"{path} is over the limit of {MAX_SOURCE_BYTES >> 20} MiB.")
        program = Program(str(path), _LANGUAGES[path.suffix.lower()], source.decode("utf-8-sig"))
    except OSError as error:
        hint = nearest(name, [*saved, *map(str, path.parent.glob("*.*"))])
        raise UsageError(f"Cannot read the script {path}: {error.strerror}.{hint}") from None
    except KeyError:
        raise UsageError(f"{path} is no script: it must end in {', '.join(_LANGUAGES)}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if not program.source.strip():
        raise UsageError(f"{path} is empty. Was it saved?")
    return program


def engine_for(program: Program, limits: CodeLimits, home: Home) -> Engine:
    if program.language is Language.PYTHON:
        from volery.scripts.engines.python import PythonEngine as ChosenEngine
    else:
        from volery.scripts.engines.javascript import (  # type: ignore[assignment]
            JavaScriptEngine as ChosenEngine,
        )
    home.make(home.cache)
    return ChosenEngine(
        program,
        timeout_ms=limits.timeout_ms,
        memory_limit_bytes=limits.memory_limit_bytes,
        cache_dir=home.cache,
        runtimes_dir=home.runtimes,
    )
