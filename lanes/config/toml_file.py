"""Reads a TOML file, and says what is wrong with one that cannot be read."""

import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

from lanes.model.errors import ConfigError
from lanes.model.json_text import exact_float


def read_toml(path: Path) -> dict[str, Any]:
    try:
        source = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from None
    try:
        return tomllib.loads(source, parse_float=exact_float)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path}: is not valid TOML: {error}.{_lookalike(source, str(error))}") from None


def _lookalike(source: str, fault: str) -> str:
    """Names a pasted character, such as a curly quote. The line itself may hold a password."""
    if place := re.search(r"line (\d+), column (\d+)\)$", fault):
        character = source.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
        if not character.isascii():
            return f" There is a {unicodedata.name(character, 'special character').lower()} there. Retype it."
    return ""
