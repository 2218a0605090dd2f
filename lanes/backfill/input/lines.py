"""The lines of an input, each of a bounded length."""

import io
from collections.abc import Iterator
from typing import BinaryIO

from lanes.model.errors import LanesError

LINE_CHARACTERS = 2 * 2**20


class BadInput(LanesError):
    """The input cannot be read as jobs."""


def read_lines(stream: BinaryIO, name: str, encoding: str | None) -> Iterator[str]:
    try:
        text = io.TextIOWrapper(stream, encoding or "utf-8-sig", newline="")
    except LookupError:
        raise BadInput(f"--encoding: there is no text encoding {encoding!r}. Try cp1252 or utf-16.") from None
    number = 0
    try:
        while line := text.readline(LINE_CHARACTERS + 1):
            number += 1
            if len(line) > LINE_CHARACTERS:
                raise oversized(name, number)
            if "\0" in line:
                raise BadInput(
                    f"{name}, line {number}: holds a NUL character, so it is not {encoding or 'UTF-8'} text. "
                    "Save it as CSV in UTF-8, or name its encoding, such as --encoding utf-16-le."
                )
            yield line.removeprefix("\ufeff")
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            number += error.object.count(b"\n", 0, error.start)
        raise BadInput(
            f"{name}, line {number + 1}: is not {encoding or 'UTF-8'} text. Name its encoding, such as "
            "--encoding cp1251 (Cyrillic), --encoding cp1252 (Western) or --encoding utf-16."
        ) from None


def oversized(name: str, number: int) -> BadInput:
    return BadInput(
        f"{name}, line {number}: the row is over the limit of {LINE_CHARACTERS:,} characters. "
        "Look for a quote that is not closed. Give a job an id, and let the task read the data."
    )
