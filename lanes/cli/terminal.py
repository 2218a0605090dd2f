"""Prints reports. What came from users reaches the terminal as text, never as commands to it."""

import re
from collections.abc import Collection, Sequence
from datetime import datetime, tzinfo

import msgspec
from rich.cells import cell_len

from lanes.model.redaction import redact

# Control characters, line separators, and the marks that reverse the direction of text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def plain(text: str) -> str:
    """One line, with its control characters spelt out."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def plain_lines(text: str, indent: str = "") -> str:
    return "\n".join(indent + plain(line) for line in text.rstrip("\n").split("\n"))


def error_text(error: Exception) -> str:
    return plain_lines(redact(str(error)))


def shorten(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def print_json(value: object) -> None:
    text = msgspec.json.format(msgspec.json.encode(value)).decode()
    print(_UNSAFE.sub(lambda found: found[0] if found[0] == "\n" else f"\\u{ord(found[0]):04x}", text))


def print_table(rows: Sequence[Sequence[str]], right: Collection[int] = ()) -> None:
    """`right` holds the columns to align to the right."""

    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = []
        for place, cell in enumerate(row):
            padding = " " * (widths[place] - cell_len(cell))
            padded.append(padding + cell if place in right else cell + padding)
        print("  ".join(padded).rstrip())


def local_time(moment: datetime, zone: tzinfo) -> str:
    try:
        return f"{moment.astimezone(zone):%Y-%m-%d %H:%M:%S %Z}"
    except OverflowError:
        return moment.isoformat()
