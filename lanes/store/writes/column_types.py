"""Which kinds of Python value a PostgreSQL type takes without altering them."""

from dataclasses import dataclass, field
from typing import Any

from lanes.model import column_values as kinds

_TIMES = (
    kinds.DATE
    | kinds.NAIVE_DATETIME
    | kinds.AWARE_DATETIME
    | kinds.NAIVE_TIME
    | kinds.AWARE_TIME
    | kinds.TIMEDELTA
)
_SCALARS = kinds.TEXT | kinds.NUMBER | kinds.BOOLEAN | _TIMES
_JSON = _SCALARS | kinds.LIST | kinds.DICT
_BY_NAME = {
    "bytea": kinds.BYTES,
    "date": kinds.TEXT | kinds.DATE,
    "timestamp": kinds.TEXT | kinds.DATE | kinds.NAIVE_DATETIME,
    "timestamptz": kinds.TEXT | kinds.AWARE_DATETIME,
    "time": kinds.TEXT | kinds.NAIVE_TIME,
    "timetz": kinds.TEXT | kinds.AWARE_TIME,
    "interval": kinds.TEXT | kinds.TIMEDELTA,
    "json": _JSON,
    "jsonb": _JSON,
}
# By pg_type.typcategory: numbers, strings, booleans, and extensions' types such as vector.
_BY_CATEGORY = {
    "N": kinds.TEXT | kinds.NUMBER | kinds.NOT_FINITE,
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
                    refused |= (kinds.NAIVE_DATETIME | kinds.AWARE_DATETIME) & ~part.takes
            return taken & ~refused
        return _BY_NAME.get(self.name) or _BY_CATEGORY.get(self.category, kinds.TEXT | kinds.NUMBER)

    def unknown_field(self, value: Any) -> str | None:
        """A key in `value` that a composite type lacks, and that PostgreSQL would drop unsaid."""
        if self.inner and isinstance(value, list):
            found = ((self if isinstance(item, list) else self.inner).unknown_field(item) for item in value)
        elif self.fields and isinstance(value, dict):
            found = (
                self.fields[name].unknown_field(item) if name in self.fields else name
                for name, item in value.items()
            )
        else:
            return None
        return next((name for name in found if name is not None), None)
