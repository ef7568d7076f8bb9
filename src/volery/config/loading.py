"""Find the settings file and read it."""

from collections.abc import Mapping
from pathlib import Path

from volery.config.checking import check_settings
from volery.config.schema import Settings
from volery.records.base import Json
from volery.records.errors import UsageError
from volery.records.tilde import expanded

MAX_SETTINGS_BYTES = 1 << 20


def settings_path(flag: str | Path | None, environ: Mapping[str, str]) -> Path:
    """`--config`, else VOLERY_CONFIG, else volery.json in the platform's config folder."""
    if named := flag or environ.get("VOLERY_CONFIG"):
        return expanded(named)
    import platformdirs

    return platformdirs.user_config_path("volery") / "volery.json"


def load_settings(flag: str | Path | None, environ: Mapping[str, str]) -> Settings:
    path = settings_path(flag, environ)
    text = read_settings_text(path)
    if text is not None:
        return parse_settings(text, str(path))
    if flag or environ.get("VOLERY_CONFIG"):
        namer = "--config" if flag else "VOLERY_CONFIG"
        raise UsageError(f"{namer} names {path}, which does not exist.")
    return Settings()


def parse_settings(source: str | dict[str, Json], origin: str) -> Settings:
    """From JSON5 text or plain values. Errors begin with `origin`."""
    if isinstance(source, str):
        from volery.config.document import read_document

        source, _ = read_document(source.removeprefix("\ufeff"), origin)
    return check_settings(source, origin)


def read_settings_text(path: Path) -> str | None:
    """The text as it stands, with its BOM and line endings, or None if there is no such file."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_SETTINGS_BYTES + 1)
        if len(data) > MAX_SETTINGS_BYTES:
            raise UsageError(f"{path} is over 1 MiB, the limit for a settings file.")
        return data.decode()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
