"""The routes on which jobs wait, and dealing jobs to nodes."""

from collections.abc import Sequence
from typing import NamedTuple

from lanes.model.load import NodeLoad
from lanes.model.routes import BACKFILL_NODE, DEALT, MEASURE_NODE, PINNED
from lanes.store.claims import Waiting
from lanes.store.members import read_load
from lanes.store.types import Connection

# One probe of the index for each route.
_ROUTES = f"""
    with recursive found (task, route, id, rank, since) as (
        select task collate "C", '' collate "C", 0::bigint, 0::bigint, now() from unnest($1::text[]) task
        union all
        select f.task, next.* from found f, lateral (
            select j.route, j.id, j.rank, greatest(j.claimed_at, j.run_at) from lanes.jobs j
            where j.state = 'waiting' and j.ready and j.task = f.task and j.route > f.route
            order by j.route, j.estimate is not null, j.rank, j.shortness, j.id limit 1
        ) next
    )
    select task, route, id, rank, date_part('epoch', now() - since),
           starts_with(route, '{DEALT}') and exists (
               select from lanes.serving_nodes where '{DEALT}' || name = route and task = any(tasks)
           )
    from found
"""
# The waiting jobs are counted only as far as it takes to know that a node is full.
_TAKERS = f"""
    select name, load::text, case when $2::text[] is null then 0 else
           (select count(*) from lanes.jobs where state = 'running' and node_id = n.id and task = any($2))
           + (select count(*) from (
                  select from lanes.jobs where state = 'waiting' and ready and task = any($2)
                    and route in ('{DEALT}' || name, '{PINNED}' || name) limit 10000
             ) sent) end
    from lanes.serving_nodes n
    where $1 = any(tasks) and load is not null
      and not starts_with(name, '{BACKFILL_NODE}') and not starts_with(name, '{MEASURE_NODE}')
"""
# A deal that a crash loses is made again, so it does not wait for the disk.
_DEAL = f"""
    with dealt as (
        update lanes.jobs j set route = '{DEALT}' || g.node, claimed_at = now()
        from unnest($3::bigint[], $4::integer[], $5::text[]) g (id, generation, node),
             lateral (select id from lanes.jobs
                      where id = g.id
                        and coalesce(state = 'waiting' and route = $2 and generation = g.generation, false)
                      for update skip locked) free
        where j.id = free.id
        returning 1
    )
    select lanes.announce($1, true)::text, set_config('synchronous_commit', 'off', true) from dealt having count(*) > 0
"""


class Route(NamedTuple):
    """A route of one task, with the job at its front."""

    task: str
    route: str
    first_id: int
    rank: int
    waited: float
    # It holds dealt jobs, and their node takes work.
    owner_serves: bool


class Taker(NamedTuple):
    name: str
    load: NodeLoad
    jobs: int


async def routes(connection: Connection, tasks: Sequence[str]) -> list[Route]:
    """For each task, the ordinary route and any other that has jobs to claim."""
    return [Route(*row) for row in await connection.fetch(_ROUTES, tasks)]


async def takers(connection: Connection, task: str, counted: Sequence[str] | None) -> list[Taker]:
    """The nodes that take a task, each with the jobs of the `counted` tasks that it runs or has been sent."""
    rows = await connection.fetch(_TAKERS, task, counted)
    return [Taker(name, read_load(load), jobs) for name, load, jobs in rows]


async def deal(
    connection: Connection, task: str, route: str, jobs: Sequence[Waiting], nodes: Sequence[str]
) -> None:
    """Sends each job to its node, unless it has left `route` meanwhile."""
    await connection.execute(
        _DEAL, task, route, [job.id for job in jobs], [job.generation for job in jobs], nodes
    )
