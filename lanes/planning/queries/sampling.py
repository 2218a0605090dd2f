"""Draws a sample of the waiting jobs, and sends it to the front of the queue."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from lanes.db.types import Connection
from lanes.model.errors import LanesError

_ONE_AT_A_TIME = 0x6C616E65736D
# For each job that is asked of a task, this many upstream jobs may run so that it can.
_UPSTREAM_JOBS = 5
# Of a task's jobs that wait for others, this many more than are asked for are tried.
_SPARE = 20

# Nothing but other jobs stands in its way. Until a node has looked at a graph, its first jobs too are `upstream`.
_FREE = """
    (waits_for = 'place' or (waits_for = 'upstream' and run_at <= now()))
    and claim is null and node is null and backfill is null
    and not exists (select from lanes.pauses p where (p.kind, p.name) = ('task', j.task)
                    or (p.kind, p.name) = ('lane', (select lane from lanes.tasks where name = j.task)))
"""
_KEY = "(select key from lanes.operations where id = j.id)"
# Each band of sizes gives its largest job first, and then others in an order that looks random.
_DRAW = f"""
    with banded as (
        select id, task, size, coalesce(estimate, size, 'infinity') as length from lanes.unfinished j
        where {_FREE} and task = any($1) and (waits_for = 'place' or not exists (
            select from lanes.edges where downstream = j.id and standing <> 'met' offset 0))
    ), topped as (
        select *, row_number() over (partition by task, band order by length desc, hashint8(id)) = 1 as top
        from banded, floor(ln(greatest(length, 1e-9)) / ln(2::float8)) band
    ), turns as (
        select *, row_number() over (partition by task, band order by not top, hashint8(id)) as turn from topped
    )
    select id, task, {_KEY}, size
    from (select *, row_number() over (partition by task order by turn, band desc) as place from turns) j
    where place <= $2 or top order by task, length desc, id
"""
# Those with the longest paths have the least before them.
_DEPENDENTS = f"""
    select id from lanes.unfinished j where waits_for = 'upstream' and task = $1 and {_FREE}
    order by path desc nulls last, id limit $2
"""
# The limit also ends the walk.
_WITH_UPSTREAM = f"""
    with recursive reached (id) as (
        select $1::bigint union select w.id from reached r, lanes.waited_for(r.id) w
    )
    select id, task, {_KEY}, size, {_FREE} and (allow_failed or not exists (
        select from lanes.edges where downstream = j.id and standing = 'stuck' offset 0)) as free
    from (table reached limit $2) r (job), lateral (select * from lanes.unfinished where id = job offset 0) j
"""


class Drawn(NamedTuple):
    id: int
    task: str
    key: str
    size: float | None


async def draw(connection: Connection, tasks: Sequence[str], jobs_a_task: int) -> list[Drawn]:
    """By task. More than asked where a task has more bands of sizes than that.

    If all jobs of a task wait for others, it draws those that wait for few, and the jobs that they wait for.
    """
    drawn = {row["id"]: Drawn(*row) for row in await connection.fetch(_DRAW, tasks, jobs_a_task)}
    for task in sorted(set(tasks) - {job.task for job in drawn.values()}):
        room = (1 + _UPSTREAM_JOBS) * jobs_a_task
        for (job_id,) in await connection.fetch(_DEPENDENTS, task, jobs_a_task + _SPARE):
            if sum(job.task == task for job in drawn.values()) >= jobs_a_task:
                break
            rows = await connection.fetch(_WITH_UPSTREAM, job_id, len(drawn) + room + 1)
            new = {row["id"]: Drawn(*row[:-1]) for row in rows if row["id"] not in drawn}
            if len(new) <= room and all(row["free"] for row in rows):
                drawn |= new
                room -= len(new)
    return sorted(drawn.values(), key=lambda job: job.task)


async def behind_others(connection: Connection, tasks: Sequence[str]) -> list[str]:
    """Of these tasks, those with a job that waits for other jobs."""
    rows = await connection.fetch(
        """select distinct task from lanes.unfinished
           where waits_for in ('upstream', 'blocked') and task = any($1) order by 1""",
        tasks,
    )
    return [row[0] for row in rows]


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
    """Zero once all that are left wait for upstream jobs, since those have then had their attempt and are not done."""
    return int(
        await connection.fetchval(
            """select case when bool_or(claim is not null or waits_for not in ('upstream', 'blocked'))
                                or exists (select from lanes.graph_changes) then count(*) else 0 end
               from lanes.unfinished j where id = any($1) and not exists (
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
