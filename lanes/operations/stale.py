"""Tells a person of the results that their command has outdated."""

from lanes.db.types import Connection
from lanes.model.units import counted


async def count_stale(connection: Connection) -> int:
    count: int = await connection.fetchval("select count(*) from lanes.stale_jobs()")
    return count


def describe_stale(count: int) -> str | None:
    if not count:
        return None
    verb, pronoun = ("is", "it") if count == 1 else ("are", "them")
    return f"{counted(count, 'job')} {verb} stale. `lanes rerun --stale` runs {pronoun} again."
