"""Encodes the rows of an Upsert or Update, in chunks whose rows have the same columns."""

import functools
import re
from collections.abc import Iterator
from decimal import Decimal
from math import isfinite
from typing import Any

import msgspec

from lanes.model.errors import suggest
from lanes.model.packed import ROW_SEPARATOR, PackedRows, Target
from lanes.model.writes import Row, RowWrite, TableName, Update
from lanes.writes.column_values import NUMBER, PLAIN_KINDS, convert
from lanes.writes.sql_text import quote

CHUNK_ROWS = 10_000
CHUNK_BYTES = 2**22

_encode = msgspec.json.Encoder().encode
_NUL = re.compile(rb"(?<!\\)(?:\\\\)*+\\u0000")


def pack_plain_row(write: RowWrite) -> PackedRows | None:
    """A short cut for the commonest write: one row, whose values' types say all about them."""
    if (row := write.lone_row) is None:
        return None
    try:
        verb: type = type(write)
        target, kinds, has_decimal = _plain_target(
            verb, write.table, write.key, write.newer, *row, *map(type, row.values())
        )
        text = _encode(row) if kinds else b""
    except (TypeError, ValueError):
        return None
    if not 0 < len(text) < CHUNK_BYTES or text.find(b"\\u0000") >= 0:
        return None
    # NaN and infinity are encoded as null.
    if text.find(b":null") >= 0 and not all(isfinite(v) for v in row.values() if type(v) is float):
        return None
    if has_decimal and not all(v.is_finite() for v in row.values() if type(v) is Decimal):
        return None
    return PackedRows(target, kinds, 1, text)


def pack_rows(write: RowWrite) -> Iterator[PackedRows]:
    target = ""
    kinds: dict[str, int] = {}
    encoded: list[bytes] = []
    size = 0
    for row in write.stream():
        if encoded and (len(encoded) >= CHUNK_ROWS or size >= CHUNK_BYTES or row.keys() != kinds.keys()):
            yield PackedRows(target, tuple(kinds.values()), len(encoded), ROW_SEPARATOR.join(encoded))
            encoded, size = [], 0
        if not encoded:
            try:
                kind: type = type(write)
                target, no_kinds = _target(kind, write.table, tuple(row), write.key, write.newer)
            except ValueError as error:
                raise write.fault(str(error)) from None
            except TypeError:
                raise write.fault("give the table, each column of key, and newer as a str.") from None
            kinds = no_kinds.copy()
        text = _encode_row(write, row, kinds)
        encoded.append(text)
        size += len(text)
    if encoded:
        yield PackedRows(target, tuple(kinds.values()), len(encoded), ROW_SEPARATOR.join(encoded))


def _encode_row(write: RowWrite, row: Row, kinds: dict[str, int]) -> bytes:
    """Also adds the kinds of the row's values to `kinds`."""
    converted = row
    for column, value in row.items():
        kind = PLAIN_KINDS.get(type(value))
        if kind is None:
            if (type(value) is float and isfinite(value)) or (type(value) is Decimal and value.is_finite()):
                kind = NUMBER
            else:
                if converted is row:
                    converted = row.copy()
                try:
                    converted[column], kind = convert(value)
                except ValueError as error:
                    raise write.fault(f"column {column!r} holds {error}. Convert it first.") from None
        if kind:
            kinds[column] |= kind
        elif column in write.key:
            raise write.fault(f"key column {column!r} is None, which matches no row. Give it a value.")
    try:
        text = _encode(converted)
    except UnicodeEncodeError:
        raise write.fault("a row holds a lone surrogate, which PostgreSQL cannot store. Remove it.") from None
    except (TypeError, ValueError) as error:
        raise write.fault(f"a row cannot be encoded ({error}). Convert that value first.") from None
    if text.find(b"\\u0000") >= 0 and _NUL.search(text):
        raise write.fault("a row holds text with a NUL character. Remove it, or store bytes in bytea.")
    return text


@functools.lru_cache(maxsize=1024)
def _plain_target(
    verb: type, table: TableName, key: tuple[str, ...], newer: str | None, *shape: Any
) -> tuple[str, tuple[int, ...], bool]:
    """`shape` is a row's columns and then their values' types. Gives no kinds unless the row is plain."""
    columns = shape[: len(shape) // 2]
    target, names = _target(verb, table, columns, key, newer)
    kinds = dict(
        zip(
            columns,
            map((PLAIN_KINDS | {float: NUMBER, Decimal: NUMBER}).get, shape[len(columns) :]),
            strict=True,
        )
    )
    known = [kind for name in names if (kind := kinds[name]) or (kind == 0 and name not in key)]
    return target, tuple(known) if len(known) == len(names) else (), Decimal in shape


@functools.lru_cache(maxsize=1024)
def _target(
    verb: type[RowWrite], table: TableName, columns: tuple[str, ...], key: tuple[str, ...], newer: str | None
) -> tuple[str, dict[str, int]]:
    """The Target as JSON, and its columns in order with no kinds yet."""
    parts = table.split(".") if isinstance(table, str) else table
    if not 1 <= len(parts) <= 2:
        raise ValueError('write the table as "table" or "schema.table", or as a tuple if a name has a dot.')
    if not key:
        raise ValueError("key is empty. Name the columns that identify a row.")
    needed = (*key, *(() if newer is None else (newer,)))
    for name in (*parts, *columns, *needed):
        if not isinstance(name, str) or not re.fullmatch(r"[^\0\ud800-\udfff]+", name):
            raise ValueError(f"{name!r} cannot name a table or a column. Give a str that is not empty.")
    for name in needed:
        if name not in columns:
            raise ValueError(f"a row lacks {name!r}, which key or newer names. {suggest(name, columns)}")
    if issubclass(verb, Update) and set(columns) == set(key):
        raise ValueError("a row has only its key. Add the columns to set.")
    names = sorted(map(str.__str__, columns))
    target = Target(
        ".".join(map(quote, parts)),
        issubclass(verb, Update),
        names,
        [str.__str__(name) for name in dict.fromkeys(key)],
        newer and str.__str__(newer),
    )
    return _encode(target).decode(), dict.fromkeys(names, 0)
