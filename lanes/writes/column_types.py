"""Which kinds of Python value a PostgreSQL type takes without altering them."""

import re
from dataclasses import dataclass, field
from typing import Any

from lanes.writes import column_values as kinds

_TIMES = (
    kinds.DATE
    | kinds.NAIVE_DATETIME
    | kinds.AWARE_DATETIME
    | kinds.NAIVE_TIME
    | kinds.AWARE_TIME
    | kinds.TIMEDELTA
)
_DATETIMES = kinds.NAIVE_DATETIME | kinds.AWARE_DATETIME
_SCALARS = kinds.TEXT | kinds.NUMBER | kinds.BOOLEAN | _TIMES
_JSON = _SCALARS | kinds.LIST | kinds.DICT
# numeric would take a NaN too, which passes NOT NULL and CHECK (v >= 0), and makes every sum NaN.
_FLOAT = kinds.TEXT | kinds.NUMBER | kinds.NOT_FINITE
_BY_NAME = {
    "bytea": kinds.BYTES,
    "date": kinds.TEXT | kinds.DATE,
    "timestamp": kinds.TEXT | kinds.DATE | kinds.NAIVE_DATETIME,
    "timestamptz": kinds.TEXT | kinds.AWARE_DATETIME,
    "time": kinds.TEXT | kinds.NAIVE_TIME,
    "timetz": kinds.TEXT | kinds.AWARE_TIME,
    "interval": kinds.TEXT | kinds.TIMEDELTA,
    "float4": _FLOAT,
    "float8": _FLOAT,
    "json": _JSON,
    "jsonb": _JSON,
}
# By pg_type.typcategory: numbers, strings, booleans, and extensions' types such as vector.
_BY_CATEGORY = {
    "N": kinds.TEXT | kinds.NUMBER,
    "S": _SCALARS,
    "B": kinds.TEXT | kinds.NUMBER | kinds.BOOLEAN,
    "U": kinds.TEXT | kinds.NUMBER | kinds.LIST,
}


@dataclass(frozen=True)
class ColumnType:
    """A type with its domains taken off. `inner` is an array's element or a range's bound."""

    name: str
    category: str
    inner: "ColumnType | None" = None
    fields: dict[str, "ColumnType"] = field(default_factory=dict)

    @property
    def is_json(self) -> bool:
        return self.name in ("json", "jsonb")

    @property
    def has_fields(self) -> bool:
        return bool(self.fields or (self.inner and self.inner.has_fields))

    @property
    def takes(self) -> int:
        if self.inner:
            return self.inner.takes | (kinds.LIST if self.category == "A" else kinds.RANGE | kinds.TEXT)
        if self.fields:
            # Kinds are noted by column, so a kind of time must suit every field that it could be meant for.
            taken, refused = kinds.TEXT | kinds.DICT, 0
            for part in self.fields.values():
                taken |= part.takes
                if part.name in ("timestamp", "timestamptz"):
                    refused |= _DATETIMES & ~part.takes
            return taken & ~refused
        return _BY_NAME.get(self.name) or _BY_CATEGORY.get(self.category, kinds.TEXT | kinds.NUMBER)

    def fault_within(self, value: Any, seen: int) -> str | None:
        """What a composite type would drop or alter unsaid. `seen` are the kinds of value in the whole column."""
        if self.inner and isinstance(value, list):
            found = (
                (self if isinstance(item, list) else self.inner).fault_within(item, seen) for item in value
            )
        elif self.fields and isinstance(value, dict):
            found = (
                self.fields[name].fault_within(item, seen)
                if name in self.fields
                else f"has no field {name!r}. Leave it out, or add it to the type"
                for name, item in value.items()
            )
        elif isinstance(value, str):
            refused = seen & ~self.takes
            altered = (refused & kinds.NOT_FINITE and value in ("NaN", "Infinity", "-Infinity")) or (
                self.name == "date" and refused & _DATETIMES and re.search(r"T\d", value)
            )
            return (
                f"cannot hold {value} in a field of type {self.name}. Convert the value" if altered else None
            )
        else:
            return None
        return next(filter(None, found), None)
