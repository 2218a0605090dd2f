"""Tells the rows in which a report sums up its other rows. They are no jobs."""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal

from lanes.backfill.input.columns import Column
from lanes.backfill.input.lines import BadInput

_WORDS = (
    "(?:sub-?)?(?:totals?|totale|totaal|totalt)|totaux|sum|summe|summa|suma|somme|gesamt|gesamtsumme|gesamtergebnis"
    "|zwischensumme|insgesamt|razem|celkem|toplam|итого|итог|всего|разом|всього|合计|合計|总计|總計|小计|小計"
)
_MENTION = re.compile(rf"\b(?:{_WORDS})\b", re.IGNORECASE)
_LABEL = re.compile(
    rf"[\W_]*(?:(?:grand|overall|общий)\s+)?(?:{_WORDS})(?:\s+(?:général|general|geral))?[\W_]*",
    re.IGNORECASE,
)
_ROUNDING = Decimal("0.005")


def label_of(cells: list[str]) -> str:
    """The first cell that is filled, if it speaks of a total. Later ones are notes, unless they say no more."""
    if not _MENTION.search(" ".join(cells)):
        return ""
    filled = [cell.strip() for cell in cells if cell.strip()]
    return filled[0] if _MENTION.search(filled[0]) else next(filter(_LABEL.fullmatch, filled[1:2]), "")


class Totals:
    """Is shown each row of a table in turn: first to `is_total`, and if it is none, its arguments to `add`."""

    def __init__(self, columns: list[Column], choice: str | None) -> None:
        self._columns = columns
        self._choice = choice
        self._numeric = [column.name for column in columns if column.is_numeric]
        self._sums: defaultdict[str, Decimal] = defaultdict(Decimal)
        self._at_last_total: Mapping[str, Decimal] = {}
        self._rows = 0
        # The places of the columns of text that no row so far has left empty.
        self._filled = [place for place, column in enumerate(columns) if not column.is_numeric]

    def add(self, arguments: Mapping[str, object]) -> None:
        self._rows += 1
        for name in self._numeric:
            if isinstance(value := arguments.get(name), int | float | Decimal):
                self._sums[name] += Decimal(value)

    def is_total(self, cells: list[object], label: str, is_last: bool) -> bool:
        """Raises BadInput where a row may be either, as a customer named Total would be."""
        always_filled = self._filled
        self._filled = [place for place in always_filled if cells[place]]
        if not (label or is_last) or self._choice == "keep":
            return False
        adds_up, plain = self._adds_up(cells), bool(_LABEL.fullmatch(label))
        if label:
            at_an_end = is_last if self._rows else not is_last
            likely = adds_up or (plain and (at_an_end or not self._numeric or self._choice == "skip"))
        else:
            likely = adds_up and self._rows > 1 and bool(always_filled) and not self._filled
        if not likely:
            return False
        if not (self._choice or (plain and adds_up and self._rows > 1)):
            sign = f"it says {label!r:.60}" if label else "it has only sums"
            raise BadInput(
                f": may be a row of totals, since {sign}. Add --totals skip to leave such rows out, "
                "or --totals keep if they are jobs."
            )
        self._at_last_total = dict(self._sums)
        return True

    def _adds_up(self, cells: list[object]) -> bool:
        """Whether a number is the sum of all above it, or of those since the last total. Rates never are."""
        for column, cell in zip(self._columns, cells, strict=True):
            with suppress(ValueError):
                if (
                    column.is_numeric
                    and isinstance(value := column.read(cell), int | float | Decimal)
                    and value
                ):
                    whole = self._sums[column.name]
                    sums = whole, whole - self._at_last_total.get(column.name, 0)
                    if any(abs(Decimal(value) - each) <= _ROUNDING for each in sums if each):
                        return True
        return False
