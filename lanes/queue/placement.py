"""Assigning jobs to nodes."""

from collections.abc import Sequence
from typing import NamedTuple

from lanes.db.types import Connection
from lanes.model.load import NodeLoad, read_load
from lanes.model.streams import BACKFILL_NODE, MEASURE_NODE, Stream
from lanes.queue.claims import Waiting

# Running jobs are at the front of their streams, so that is as far as the count looks.
_TAKERS = f"""
    with fronts as materialized (
        select u.* from unnest($2::text[]) given, lanes.serving_nodes n,
             unnest(array['', '~' || name, '=' || name]) whose, unnest('{{"",e,o,oe,u,ue}}'::text[]) kind, lateral (
            select id, node_id, node from lanes.unfinished
            where waits_for = 'place' and task = given collate "C" and stream = kind || whose collate "C"
            order by rank, shortness, id limit 1000
        ) u
    )
    select name, load::text, (select count(distinct id) from fronts where coalesce(node_id = n.id, node = name))
    from lanes.serving_nodes n
    where $1 = any(tasks) and load is not null
      and not starts_with(name, '{BACKFILL_NODE}') and not starts_with(name, '{MEASURE_NODE}')
"""
# An assignment that a crash loses is made again, so it does not wait for the disk.
_ASSIGN = """
    with assigned as (
        update lanes.unfinished j set node = g.node, claimed_at = now()
        from unnest($3::bigint[], $4::integer[], $5::text[]) g (id, generation, node),
             lateral (select id from lanes.unfinished
                      where id = g.id and coalesce(claim is null and stream = $2 and generation = g.generation, false)
                      for update skip locked) free
        where j.id = free.id
        returning 1
    )
    select lanes.announce($1)::text, set_config('synchronous_commit', 'off', true) from assigned having count(*) > 0
"""


class Taker(NamedTuple):
    name: str
    load: NodeLoad
    jobs: int


async def takers(connection: Connection, task: str, counted: Sequence[str] | None) -> list[Taker]:
    """The nodes that take a task, each with the jobs of the `counted` tasks that it runs or has been sent."""
    rows = await connection.fetch(_TAKERS, task, counted)
    return [Taker(name, read_load(load), jobs) for name, load, jobs in rows]


async def tasks_served(connection: Connection) -> dict[str, list[str]]:
    """By the name of each node that takes work."""
    return {row[0]: row[1] for row in await connection.fetch("select name, tasks from lanes.serving_nodes")}


async def assign(
    connection: Connection, stream: Stream, jobs: Sequence[Waiting], nodes: Sequence[str]
) -> None:
    """Sends each job to its node, unless it has left the stream meanwhile."""
    ids, generations = [job.id for job in jobs], [job.generation for job in jobs]
    await connection.execute(_ASSIGN, stream.task, stream.key, ids, generations, nodes)
