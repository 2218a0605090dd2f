"""Who runs a backfill's jobs, and moving jobs between backfills that want the same keys."""

from typing import NamedTuple

from lanes.model.routes import BACKFILL_NODE
from lanes.store.conditions import IS_LIVE
from lanes.store.types import Connection

_TAKE_OVER = f"""
    with moving as materialized (
        select j.id, j.route from lanes.backfill_shares s join lanes.jobs j on j.id = s.job_id
        where s.backfill = $1 and coalesce(j.state = 'waiting', false)
          and j.route not in ('backfill:' || $1, 'shared:' || $1) and not starts_with(j.route, 'node:')
          and j.route <> all(array(
              select unnest(array['backfill:' || b.id, 'shared:' || b.id])
              from lanes.backfills b join lanes.nodes n on n.name = b.runner where {IS_LIVE}
          ))
        for update of j skip locked
    ), still_followed as (
        insert into lanes.backfill_shares select lanes.backfill_of(route), id from moving
        where lanes.backfill_of(route) is not null on conflict do nothing
    ), moved as (
        update lanes.jobs
        set route = case when starts_with(route, 'backfill:') then 'backfill:' else 'shared:' end || $1
        where id = any(array(select id from moving)) returning task
    )
    select lanes.announce(task, true)::text from moved group by task
"""
_HAND_ON = """
    with heirs as (
        select s.job_id, min(s.backfill) as backfill
        from lanes.jobs j join lanes.backfill_shares s on s.job_id = j.id join lanes.backfills b on b.id = s.backfill
        where j.route <> '' and j.route = 'backfill:' || $1::bigint and j.state in ('waiting', 'running')
          and not b.cancelled
        group by 1
    )
    update lanes.jobs j set route = 'backfill:' || heirs.backfill from heirs where j.id = heirs.job_id
"""


class Server(NamedTuple):
    """A live node that takes every route."""

    id: int
    name: str
    host: str
    tasks: list[str]


async def servers(connection: Connection) -> list[Server]:
    rows = await connection.fetch(
        f"select id, name, host, tasks from lanes.nodes n where {IS_LIVE} and not starts_with(name, $1) order by name",
        BACKFILL_NODE,
    )
    return [Server(*row) for row in rows]


async def set_runner(connection: Connection, backfill: int, name: str) -> None:
    await connection.execute(
        "update lanes.backfills set runner = case when id = $1 then $2 end where id = $1 or runner = $2",
        backfill,
        name,
    )


async def runner_here(connection: Connection, host: str, tasks: list[str]) -> str | None:
    """The node that a backfill of one of these tasks runs on this host, if there is one."""
    name: str | None = await connection.fetchval(
        f"""select n.name from lanes.nodes n join lanes.backfills b on b.runner = n.name
            where {IS_LIVE} and n.host = $1 and b.task = any($2)""",
        host,
        tasks,
    )
    return name


async def take_over(connection: Connection, backfill: int) -> None:
    """Brings the waiting jobs that it shares with others onto its own routes, where its node finds them."""
    await connection.execute(_TAKE_OVER.replace("$1", "$1::bigint"), backfill)


async def call_off(connection: Connection, backfill: int) -> None:
    """Stops its loading, and leaves to other backfills the jobs that they want too."""
    await connection.execute("update lanes.backfills set cancelled = true where id = $1", backfill)
    await connection.execute(_HAND_ON, backfill)
