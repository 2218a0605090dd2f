"""Turns TOML tables into dataclasses whose fields are annotated with their parsers."""

import dataclasses
import math
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_type_hints

from lanes.model import limits
from lanes.model.errors import ConfigError, suggest
from lanes.model.units import to_bytes, to_seconds

T = TypeVar("T")
Parser = Callable[[Any], Any]


def build(cls: type[T], table: object, section: str, **given: Any) -> T:
    """Reads `table` into `cls`. `given` holds the fields that do not come from the table."""
    where = f"[{section}] " if section else ""
    if not isinstance(table, dict):
        raise ConfigError(f"{section} must be a table. Write [{section}] on a line above its keys.")
    hints = get_type_hints(cls, include_extras=True)
    parsers = {name: hint.__metadata__[0] for name, hint in hints.items() if hasattr(hint, "__metadata__")}
    values = dict(given)
    for key, value in table.items():
        if key not in parsers:
            tables = [name for name, part in given.items() if not section and not isinstance(part, Path)]
            known = [*parsers, *tables]
            raise ConfigError(f"{where}has an unknown key {key!r}. {suggest(key, known)}")
        try:
            values[key] = parsers[key](value)
        except ValueError as error:
            raise ConfigError(f"{where}{key}: {error}") from None
    for field in dataclasses.fields(cls):  # type: ignore[arg-type]
        required = field.default is field.default_factory is dataclasses.MISSING
        if required and field.name not in values:
            raise ConfigError(f"{where}needs the key {field.name}.")
    try:
        return cls(**values)
    except ValueError as error:
        raise ConfigError(f"{where}{error}") from None


def text(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError("must be text in quotes, and not empty.")
    return value.strip()


def flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"must be true or false, without quotes, not {value!r}.")
    return value


def _refused(value: object) -> str:
    quoted = isinstance(value, str) and value.replace(".", "", 1).isdecimal()
    return f"{value!r}." + " Write it with no quotes." * quoted


def whole(least: int, most: int) -> Parser:
    def parse(value: object) -> int:
        if type(value) is not int or not least <= value <= most:
            raise ValueError(f"must be a whole number from {least} to {most:,}, not {_refused(value)}")
        return value

    return parse


def number(least: float, most: float = math.inf) -> Parser:
    def parse(value: Any) -> float:
        if type(value) not in (int, float) or not least <= value <= min(most, sys.float_info.max):
            bounds = f"of {least:g} or more" if math.isinf(most) else f"from {least:g} to {most:g}"
            raise ValueError(f"must be a number {bounds}, not {_refused(value)}")
        return float(value)

    return parse


def duration(least: str = "0s") -> Parser:
    def parse(value: object) -> float:
        seconds = to_seconds(str(value))  # as text, so that a number with no unit is refused
        if seconds < to_seconds(least):
            raise ValueError(f'must be at least "{least}", not {value!r}.')
        return seconds

    return parse


def size(value: object) -> int:
    return to_bytes(str(value))


def some_memory(value: object) -> int:
    if (amount := size(value)) < 1000:
        raise ValueError(f'{value!r} is too little memory. Write a size such as "300MB".')
    return amount


def choice(*options: str) -> Parser:
    def parse(value: object) -> str:
        if value not in options:
            raise ValueError(f"must be {' or '.join(map(repr, options))}, not {value!r}.")
        return str(value)

    return parse


def named_tables(cls: type[T], tables: object, section: str, **given: Any) -> Mapping[str, T]:
    """Reads `[section.NAME]` tables. Each is handed its `name`."""
    if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
        raise ConfigError(f"each of the {section} needs a table of its own: [{section}.NAME].")
    for name in tables:
        if not re.fullmatch(rf"[\w.:/-]{{1,{limits.NAME_CHARACTERS}}}", name):
            raise ConfigError(
                f"[{section}] {name!r:.60}: a name has up to {limits.NAME_CHARACTERS} letters, digits "
                "and _ . : / -. Rename it."
            )
    return {
        name: build(cls, table, f"{section}.{name}", name=name, **given) for name, table in tables.items()
    }


Text = Annotated[str, text]
Flag = Annotated[bool, flag]
