"""Where a backfill's rows come from."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import date
from itertools import chain, repeat
from pathlib import Path

from lanes.backfill.input.column_mapping import Layout, Row
from lanes.backfill.input.csv_rows import table_rows
from lanes.backfill.input.dates import date_range
from lanes.backfill.input.json_lines import json_rows
from lanes.backfill.input.lines import BadInput, read_lines

_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
_JSON = re.compile(r"\s*(?:\{|\[\s*(?:\{|$))")


@dataclass(frozen=True)
class Source:
    name: str
    # What a row's number follows in a message.
    where: str
    rows: Iterator[Row]


def from_file(path: str, layout: Layout, encoding: str | None, delimiter: str | None) -> Source:
    name = "standard input" if path == "-" else os.fsencode(path).decode(errors="replace")
    if Path(path).suffix.lower() in _WORKBOOKS:
        raise BadInput(f"{name} is a workbook. Save the sheet as CSV.")

    def rows() -> Iterator[Row]:
        try:
            with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as stream:
                lines = read_lines(stream, name, encoding)
                first, blank = "", 0
                while (first := next(lines, "")).isspace():
                    blank += 1
                if not first:
                    raise BadInput(f"{name} is empty. Check the export or command that made it.")
                again = chain(repeat("\n", blank), [first], lines)
                if _JSON.match(first) or Path(path).suffix.lower() in (".jsonl", ".ndjson"):
                    yield from json_rows(again, f"{name}, line", layout)
                else:
                    yield from table_rows(again, name, layout, delimiter)
        except OSError as error:
            raise BadInput(f"{name} cannot be read: {error.strerror}.") from None

    return Source(name, f"{name}, line", rows())


def from_dates(first: date, last: date, every: str, layout: Layout) -> Source:
    if last < first:
        raise BadInput(f"--to {last} is before --from {first}. Swap them.")
    needed = [layout.columns[place] for place in layout.required]
    dated = [column for column in layout.columns if column.kind in ("date", "datetime")]
    takers = needed or dated
    if len(takers) != 1 or takers[0].kind not in ("date", "datetime", "text", "any"):
        names = ", ".join(column.name for column in takers or layout.columns)
        raise BadInput(
            f"A range of dates fills one date parameter, and {layout.task.name} takes {names}. "
            "Give the others with --args."
        )
    rows: Iterator[Row] = (
        (number, [str(day) if column is takers[0] else None for column in layout.columns], 10, None)
        for number, day in enumerate(date_range(first, last, every), start=1)
    )
    return Source(f"{first} to {last}", "date", rows)
