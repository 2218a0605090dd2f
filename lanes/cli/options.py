"""Options that several commands share, and checks of what was typed."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from lanes.model.errors import LanesError
from lanes.model.units import to_seconds

T = TypeVar("T")

# Whoever opens the file says what is wrong with it.
PATH = click.Path(readable=False, path_type=Path)

config_option = click.option(
    "--config",
    "-c",
    "config_path",
    type=PATH,
    help="The config file. Else LANES_CONFIG, ./lanes.toml, /etc/lanes/lanes.toml.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def read_option(option: str, parse: Callable[[Any], T], value: object) -> T:
    try:
        return parse(value)
    except ValueError as error:
        raise LanesError(f"{option}: {error}") from None


def seconds_of(option: str, text: str | None) -> float | None:
    return None if text is None else read_option(option, to_seconds, text)


def require_utf8(*words: str | None) -> None:
    for word in filter(None, words):
        if word != word.encode(errors="replace").decode():
            raise LanesError(
                f"{word!r:.80} is not UTF-8 text. Check the encoding of your terminal or script."
            )
