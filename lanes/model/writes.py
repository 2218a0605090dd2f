"""The writes that a task returns, to be committed with its `done` mark."""

import dataclasses
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

import msgspec

from lanes.model.errors import InvalidResult

TableName: TypeAlias = str | tuple[str] | tuple[str, str]
Row: TypeAlias = dict[str, Any]


class RowWrite:
    """`rows` is a mapping or a dataclass, or any iterable of them. An iterator is read as it is sent."""

    __slots__ = ("_rows", "key", "lone_row", "newer", "table")
    verb: ClassVar[str]

    def __init__(
        self, table: TableName, rows: object, *, key: str | Sequence[str], newer: str | None = None
    ) -> None:
        self.table = table
        self.key = (key,) if isinstance(key, str) else tuple(key or ())
        self.newer = newer
        self._rows: Iterable[object] | None
        self.lone_row = rows.copy() if type(rows) is dict else named_fields(rows)
        if self.lone_row is not None:
            self._rows = (self.lone_row,)
        elif isinstance(rows, Iterable) and not isinstance(rows, str | bytes):
            self._rows = rows
        else:
            raise self._not_a_row(rows)

    @property
    def rows(self) -> list[Row]:
        """All its rows, as dicts."""
        self._rows = rows = [row.copy() for row in self.stream()]
        self.lone_row = None
        return rows

    def stream(self) -> Iterator[Row]:
        rows = self._rows
        if rows is None:
            raise self.fault("its rows are an iterator that was already read. Give it a list.")
        if type(rows) is not tuple and isinstance(rows, Iterator):
            self._rows = None
        for given in rows:
            row = given if type(given) is dict else named_fields(given)
            if row is None:
                raise self._not_a_row(given)
            yield row

    def fault(self, message: str) -> InvalidResult:
        return InvalidResult(f"{self.verb} of {self.table!r}: {message}")

    def _not_a_row(self, given: object) -> InvalidResult:
        return self.fault(
            f"{reprlib.repr(given)} is not a row. Give a mapping of columns to values, a dataclass, "
            "or an iterable of these."
        )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, RowWrite):
            return NotImplemented
        return all(getattr(self, n) == getattr(other, n) for n in ("verb", "table", "key", "newer", "rows"))

    def __repr__(self) -> str:
        rows = reprlib.repr(list(self._rows)) if isinstance(self._rows, list | tuple) else "..."
        newer = f", newer={self.newer!r}" if self.newer else ""
        return f"{self.verb}({self.table!r}, {rows}, key={list(self.key)}{newer})"


class Upsert(RowWrite):
    """Inserts each row, or updates the one that has its `key` unless that one's `newer` is greater."""

    __slots__ = ()
    verb = "Upsert"


class Update(RowWrite):
    """Updates the stored rows that have each row's `key`, unless their `newer` is greater."""

    __slots__ = ()
    verb = "Update"


class Sql:
    """A statement, with `$1`, `$2` and so on for its parameters."""

    __slots__ = ("params", "statement")

    def __init__(self, statement: str, *params: object) -> None:
        if not isinstance(statement, str):
            raise InvalidResult(f"Sql takes a statement as a str, not {reprlib.repr(statement)}.")
        self.statement = statement
        self.params = params

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Sql):
            return NotImplemented
        return (self.statement, self.params) == (other.statement, other.params)

    def __repr__(self) -> str:
        return f"Sql({', '.join(map(repr, (self.statement, *self.params)))})"


def named_fields(value: Any) -> Row | None:
    """The fields of a mapping, database record, dataclass, named tuple or Struct."""
    if isinstance(value, Mapping):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return dict(value._asdict())
    return None
