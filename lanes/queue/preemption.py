"""What a node asks the database before it stops a backfill's job to make room."""

from collections.abc import Collection, Sequence

from lanes.db.types import Connection, DirectConnection

_KEY = "1818324600, (id % 2147483648)::int"


async def still_yielding(connection: Connection, ids: Collection[int]) -> set[int]:
    """The night may have asked for a backfill's job since its claim."""
    statement = "select array(select id from lanes.unfinished where id = any($1::bigint[]) and yields)"
    return set(await connection.fetchval(statement, ids))


async def taken_locks(connection: Connection, names: Collection[str]) -> set[str]:
    statement = "select array(select name from lanes.locks where name = any($1::text[]))"
    return set(await connection.fetchval(statement, names))


async def sponsor(
    connection: DirectConnection, waiting: Sequence[int], most: int, before: list[int]
) -> list[int]:
    """The first waiting jobs that no other session makes room for. They replace those that this one had `before`."""
    lock = f"select array(select id from unnest($1::bigint[]) id where pg_try_advisory_lock({_KEY}) limit $2)"
    sponsored: list[int] = await connection.fetchval(lock, waiting, most) if waiting else []
    if before:
        await connection.execute(f"select pg_advisory_unlock({_KEY}) from unnest($1::bigint[]) id", before)
    return sponsored
