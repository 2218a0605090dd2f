"""Applies packed rows with the effect of writing them one at a time."""

import functools
from collections.abc import Iterator, Sequence

import asyncpg
import msgspec

from lanes.db.types import Connection
from lanes.model.errors import InvalidResult, suggest
from lanes.model.packed import ROW_SEPARATOR, PackedRows, Target
from lanes.writes import row_statements
from lanes.writes.catalog import Table
from lanes.writes.column_values import KIND_NAMES, NOT_FINITE
from lanes.writes.row_packing import CHUNK_BYTES, CHUNK_ROWS

# Foreign keys are checked as a statement ends, so rows that may refer to each other stay in one.
SELF_REFERRING_BYTES = 2**28


@functools.lru_cache(maxsize=1024)
def read_target(text: str) -> Target:
    return msgspec.json.decode(text, type=Target)


async def write_rows(connection: Connection, table: Table, chunks: Sequence[PackedRows], alone: bool) -> None:
    """`chunks` have one target. `alone` says that they are one job's, with no smaller batch to try."""
    target = read_target(chunks[0].target)
    _check(target, table, chunks)
    in_order = table.reacts or (alone and table.has_several_uniques)
    one_row = row_statements.one_row(target, table)
    try:
        if table.reacts and all(chunk.count == 1 for chunk in chunks):
            await connection.executemany(one_row, [(b"[%b]" % chunk.rows,) for chunk in chunks])
            return
        # Triggers must see each job's statement end before the next begins.
        for rows in (chunk.rows for chunk in chunks) if table.reacts else _joined(chunks, table):
            # A join gives an Update's rows no order.
            if ROW_SEPARATOR not in rows or (in_order and target.update_only):
                left = rows.split(ROW_SEPARATOR)
            else:
                many_rows = row_statements.many_rows(target, table, in_order)
                places = await connection.fetchval(many_rows, b"[%b]" % rows)
                each = rows.split(ROW_SEPARATOR) if places else []
                left = [each[place - 1] for place in places]
            if left:
                await connection.executemany(one_row, [(b"[%b]" % row,) for row in left])
    except asyncpg.InvalidColumnReferenceError as error:
        if error.as_dict().get("context"):
            raise  # It comes from within a trigger.
        raise InvalidResult(
            f"Table {target.table} has no unique index on exactly ({', '.join(target.key)}), which an "
            "Upsert needs. Create one, or set key to the columns of one that it has."
        ) from None


def _joined(chunks: Sequence[PackedRows], table: Table) -> Iterator[bytes]:
    parts: list[bytes] = []
    count = size = 0
    for chunk in chunks:
        parts.append(chunk.rows)
        count += chunk.count
        size += len(chunk.rows)
        full = count >= CHUNK_ROWS or size >= CHUNK_BYTES
        if full and (not table.refers_to_itself or size >= SELF_REFERRING_BYTES):
            yield ROW_SEPARATOR.join(parts)
            parts, count, size = [], 0, 0
    if parts:
        yield ROW_SEPARATOR.join(parts)


def _check(target: Target, table: Table, chunks: Sequence[PackedRows]) -> None:
    seen = {chunk.kinds for chunk in chunks}
    for place, name in enumerate(target.columns):
        if not (column := table.columns.get(name)):
            raise InvalidResult(
                f"Table {target.table} has no column {name!r}. {suggest(name, table.columns)}"
            )
        takes = column.type.takes
        for kinds in seen:
            if refused := kinds[place] & ~takes:
                kind = refused & -refused
                mend = (
                    ". Write None for a missing value, or make the column double precision"
                    if kind == NOT_FINITE
                    else " unchanged. Convert the value, or change the column's type"
                )
                raise InvalidResult(
                    f"Column {name!r} of {target.table} is {column.declared}, which cannot hold "
                    f"{KIND_NAMES[kind]}{mend}."
                )
        if column.type.has_fields:
            for chunk in chunks:
                for row in msgspec.json.decode(b"[%b]" % chunk.rows):
                    if fault := column.type.fault_within(row[name], chunk.kinds[place]):
                        raise InvalidResult(
                            f"Column {name!r} of {target.table} is {column.declared}, which {fault}."
                        )
