"""Runs Sql writes, and undoes what they do to the session."""

import pickle
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from lanes.model import limits
from lanes.model.errors import InvalidResult
from lanes.model.json_text import storable_json
from lanes.model.packed import PackedSql
from lanes.store.types import Connection

if TYPE_CHECKING:
    from asyncpg.prepared_stmt import PreparedStatement

_SETTINGS = """
select array_agg(name order by turn), array_agg(current_setting(name) order by turn)
from (
    select name, row_number() over (order by stage, name) as turn from (
        select name, 0 from pg_settings
        where source = 'session' and (name not like 'transaction%' or name = 'transaction_timeout')
        union all values ('role', 1)
    ) s (name, stage)
) ordered
"""
# Deferred triggers run first, while the job's settings still stand.
_RESET = """
set constraints all immediate; close all; reset session authorization; reset all; discard temp;
select pg_advisory_unlock_all()
"""
_RESTORE = "select set_config(name, value, false) from unnest($1::text[], $2::text[]) s (name, value)"


def json_text(value: object) -> str:
    """A str is taken to be JSON already, as asyncpg takes it."""
    try:
        return value if isinstance(value, str) else storable_json(value, limits.WRITE_BYTES).decode()
    except ValueError as error:
        raise InvalidResult(f"A JSON parameter holds {error}. Convert it first.") from None


class SqlRunner:
    """Lives for one batch: a statement prepared earlier may have the parameter types of an old schema."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.prepared: dict[str, PreparedStatement[Any]] = {}

    async def run(self, writes: Sequence[PackedSql]) -> None:
        """`writes` have one statement."""
        text = writes[0].statement
        if writes[0].is_script:
            for _ in writes:
                await self._connection.execute(text)
            return
        if not (statement := self.prepared.get(text)):
            statement = self.prepared[text] = await self._connection.prepare(text)
        types = [parameter.name for parameter in statement.get_parameters()]
        await statement.executemany([_parameters(write, types) for write in writes])


def _parameters(write: PackedSql, types: list[str]) -> list[Any]:
    values = list(pickle.loads(write.params))
    if len(values) != len(types):
        raise InvalidResult(
            f"Sql({write.statement!r:.80}) takes {len(types)} parameters, but was given {len(values)}. "
            "Give one for each of $1, $2 and so on."
        )
    for place, (value, name) in enumerate(zip(values, types, strict=True)):
        if name in ("int2", "int4", "int8"):
            # asyncpg would cut the fraction off.
            if type(value) is not int and hasattr(value, "__trunc__") and value % 1:
                raise InvalidResult(
                    f"Sql({write.statement!r:.80}) takes a whole number as ${place + 1}, not {value}. "
                    "Round it, or cast the parameter to numeric."
                )
        elif name in ("json[]", "jsonb[]") and isinstance(value, list | tuple):
            # asyncpg would take inner lists for dimensions.
            values[place] = [None if item is None else json_text(item) for item in value]
    return values


@asynccontextmanager
async def session_kept(connection: Connection) -> AsyncIterator[None]:
    """After an error there is nothing to do here: the rollback puts the settings back."""
    [(names, values)] = await connection.fetch(_SETTINGS)
    yield
    await connection.execute(_RESET)
    await connection.execute(_RESTORE, names, values)
