"""Hold plain values against the schema, and say which key is wrong."""

from collections.abc import Iterator
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import msgspec

from volery.config.schema import Settings
from volery.records.base import Json
from volery.records.errors import UsageError
from volery.records.suggest import nearest


def check_settings(value: Json, origin: str) -> Settings:
    try:
        return msgspec.convert(value, Settings)
    except msgspec.ValidationError:
        value = respell(value, origin)
    if complaint := next(_complaints(value, Settings, ""), None):
        raise UsageError(f"{origin}: {complaint}")
    return msgspec.convert(value, Settings)


def respell(value: Json, origin: str, hint: Any = Settings, path: str = "") -> Json:
    """`value` with keys and choices in the schema's letter case, and in the same order."""
    if isinstance(value, str):
        return next((c for c in _choices(hint) if c.casefold() == value.casefold()), value)
    if isinstance(value, list):
        item = _item_hint(hint, list)
        return [respell(v, origin, item, f"{path}[{i}]") for i, v in enumerate(value)]
    if not isinstance(value, dict):
        return value
    fields = _fields(hint)
    spellings = {name.casefold(): name for name in fields}
    spelled: dict[str, Json] = {}
    for written, inner in value.items():
        key: str = spellings.get(str(written).casefold()) or written
        where = _join(path, key)
        if fields and key not in fields:
            raise UsageError(f'{origin}: unknown key "{where}".{nearest(str(key), fields)}')
        if key in spelled:
            raise UsageError(f'{origin}: "{where}" is set twice.')
        spelled[key] = respell(inner, origin, fields.get(key, _item_hint(hint, dict)), where)
    return spelled


def _complaints(value: Json, hint: Any, path: str) -> Iterator[str]:
    """Innermost first. msgspec's own path leaves out the keys of a mapping."""
    try:
        msgspec.convert(value, hint)
        return
    except msgspec.ValidationError as error:
        cause = str(error).partition(" - at ")[0].replace("`", "").replace(" | null", "")
    if isinstance(value, dict):
        fields, item = _fields(hint), _item_hint(hint, dict)
        for key, inner in value.items():
            yield from _complaints(inner, fields.get(key, item), _join(path, key))
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            yield from _complaints(inner, _item_hint(hint, list), f"{path}[{index}]")
    where = f'"{path}"' if path else "the top level"
    if isinstance(value, str) and (choices := _choices(hint)):
        booleans = ["true", "false"] if bool in _alternatives(hint) else []
        yield f"{where} must be one of {', '.join(booleans + choices)}.{nearest(value, choices)}"
    else:
        yield f"{where} is not valid. {cause}."


def _alternatives(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def _choices(hint: Any) -> list[str]:
    literals = [one for one in _alternatives(hint) if get_origin(one) is Literal]
    return [choice for one in literals for choice in get_args(one) if isinstance(choice, str)]


def _fields(hint: Any) -> dict[str, Any]:
    for one in _alternatives(hint):
        if isinstance(one, type) and issubclass(one, msgspec.Struct):
            return {field.encode_name: field.type for field in msgspec.structs.fields(one)}
    return {}


def _item_hint(hint: Any, container: type) -> Any:
    containers = (one for one in _alternatives(hint) if get_origin(one) is container)
    return next((get_args(one)[-1] for one in containers), Any)


def _join(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key)
