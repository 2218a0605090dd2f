"""Draws a sample of the waiting jobs, and sends it to the front of the queue."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from lanes.db.types import Connection
from lanes.model.errors import LanesError

_ONE_AT_A_TIME = 0x6C616E65736D

# Each band of sizes gives its largest job first, and then others in an order that looks random.
_DRAW = """
    with banded as (
        select id, task, size, shortness, floor(ln(greatest(-shortness, 1e-9)) / ln(2::float8)) as band
        from lanes.unfinished j
        where waits_for = 'place' and claim is null and node is null and backfill is null and task = any($1)
          and not exists (select from lanes.pauses p where (p.kind, p.name) = ('task', j.task)
                          or (p.kind, p.name) = ('lane', (select lane from lanes.tasks where name = j.task)))
    ), topped as (
        select *, row_number() over (partition by task, band order by shortness, hashint8(id)) = 1 as top from banded
    ), turns as (
        select *, row_number() over (partition by task, band order by not top, hashint8(id)) as turn from topped
    )
    select id, task, (select key from lanes.operations where id = placed.id), size
    from (select *, row_number() over (partition by task order by turn, band desc) as place from turns) placed
    where place <= $2 or top order by task, shortness, id
"""


class Drawn(NamedTuple):
    id: int
    task: str
    key: str
    size: float | None


async def draw(connection: Connection, tasks: Sequence[str], jobs_a_task: int) -> list[Drawn]:
    """More than asked where a task has more bands of sizes than that."""
    return [Drawn(*row) for row in await connection.fetch(_DRAW, tasks, jobs_a_task)]


async def hurry(connection: Connection, ids: Sequence[int]) -> datetime:
    """Jobs that an interrupted sample left behind are put back first. Returns the present moment."""
    if not await connection.fetchval("select pg_try_advisory_lock($1)", _ONE_AT_A_TIME):
        raise LanesError("Another `lanes measure` is running. Measure when it has ended.")
    async with connection.transaction():
        await put_back(connection)
        moment: datetime = await connection.fetchval(
            """with moved as (update lanes.unfinished set sampled = true where id = any($1) and claim is null)
               select now(), pg_notify('lanes', 'rescan')::text""",
            ids,
        )
    return moment


async def put_back(connection: Connection) -> None:
    await connection.execute(
        """with moved as (update lanes.unfinished set sampled = false where sampled)
           select pg_notify('lanes', 'rescan')"""
    )


async def untried(connection: Connection, ids: Sequence[int], since: datetime) -> int:
    return int(
        await connection.fetchval(
            """select count(*) from lanes.unfinished j where id = any($1) and not exists (
                   select from lanes.attempts
                   where job_id = j.id and started_at >= $2 and outcome not in ('interrupted', 'lost')
               )""",
            ids,
            since,
        )
    )


async def states(connection: Connection, ids: Sequence[int]) -> dict[str, int]:
    rows = await connection.fetch(
        "select state::text, count(*) from lanes.jobs where id = any($1) group by 1", ids
    )
    return {row[0]: row[1] for row in rows}
