"""Tells a person of the results that their command has outdated."""

from collections.abc import Sequence

from lanes.db.types import Connection
from lanes.model.units import counted


async def count_stale(connection: Connection, apart_from: Sequence[int] = ()) -> int:
    count: int = await connection.fetchval(
        "select count(*) from (select lanes.stale_jobs() except select unnest($1::bigint[])) stale",
        apart_from,
    )
    return count


def describe_stale(count: int) -> str | None:
    if not count:
        return None
    verb, pronoun = ("is", "it") if count == 1 else ("are", "them")
    return f"{counted(count, 'job')} {verb} stale. `lanes rerun --stale` runs {pronoun} again."
