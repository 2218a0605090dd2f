"""Rows from JSON Lines: one object a line."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

import msgspec

from lanes.backfill.input.column_mapping import Layout, Row
from lanes.backfill.input.lines import BadInput

_decode = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def json_rows(lines: Iterable[str], where: str, layout: Layout) -> Iterator[Row]:
    """`where` is what a row's number follows in a message."""

    @lru_cache(maxsize=16)
    def places_of(fields: tuple[str, ...]) -> list[int | None]:
        places = layout.match(fields, f"{where} {number}")
        if all(place is None for place in places) and (fields or layout.required):
            raise layout.lacking(fields, f"{where} {number}")
        return places

    for number, line in enumerate(lines, start=1):
        if line.isspace():
            continue
        try:
            record = _decode(line)
            values = list(record.values())
            cells = [
                None if place is None else column.from_json(bytes(values[place]))
                for column, place in zip(layout.columns, places_of(tuple(record)), strict=True)
            ]
        except (msgspec.DecodeError, RecursionError) as error:
            mend = (
                "JSON has no NaN or Infinity. Write null for a missing value."
                if re.search(r"[:,\[]\s*-?(?:NaN|Infinity)\b", line)
                else "Write one whole object on each line. `jq -c '.[]'` makes that of an array."
            )
            raise BadInput(f"{where} {number}: is not a JSON object ({error}). {mend}") from None
        yield number, cells, len(line), None
