"""What the passing of time does to waiting jobs."""

from collections.abc import Collection
from datetime import date, datetime

from lanes.db.types import Connection

BATCH = 5000


async def release_due(connection: Connection) -> float | None:
    """Lets go a batch of delayed jobs. Returns the seconds until there is more to do, if ever."""
    seconds: float | None = await connection.fetchval("select lanes.release_due($1)", BATCH)
    return seconds


async def bring_forward(connection: Connection, jobs: Collection[tuple[int, int, int, float]]) -> None:
    """Takes each job's id, generation and last attempt, and the seconds from now at which it is to be due."""
    await connection.execute(
        """
        with moved as (
            update lanes.unfinished j set run_at = least(run_at, now() + make_interval(secs => given.seconds))
            from unnest($1::bigint[], $2::int[], $3::int[], $4::float8[]) given (id, generation, attempt, seconds)
            where (j.id, j.generation, j.attempt) = (given.id, given.generation, given.attempt)
              and coalesce(waits_for = 'time', false)
        )
        select lanes.announce('', 'time')
        """,
        *(list(column) for column in zip(*jobs, strict=True)),
    )


async def mark_overdue(
    connection: Connection,
    until: datetime,
    period: float,
    missed_night: date | None,
    missed_deadline: datetime | None,
    among: Collection[int] | None = None,
) -> bool:
    """Moves a batch of jobs ahead by the whole windows that they have waited. True if there may be more.

    The arguments are those of `policy.holding.Ageing`. With a plain flag, long jobs that were overdue too would
    starve the short ones all over again.
    """
    missed = "(run_at < $4 or night <= $3) and not yields"
    age = "floor(date_part('epoch', $1 - run_at) / $2) * (waits_for <> 'blocked')::int"
    windows = f"least(greatest({age}, ({missed})::int), 32767)"
    chosen = "$5::bigint[] is null" if among is None else "id = any($5)"
    marked = await connection.fetchval(
        f"""
        with marked as (
            update lanes.unfinished set overdue = {windows}
            where id = any(array(
                select id from lanes.unfinished
                where {chosen} and coalesce(waits_for <> 'time', false) and claim is null and overdue < {windows}
                limit {10 * BATCH} for update skip locked
            ))
            returning task
        )
        select count(*), (select count(lanes.announce(task)::text)
                          from (select distinct task from marked) tasks)
        from marked
        """,
        *(until, period, missed_night, missed_deadline, among),
    )
    return bool(marked >= 10 * BATCH)
