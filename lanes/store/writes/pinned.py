"""A job that names a node has that node's route, so a row of `backfill_shares` keeps it in its backfill."""

from collections.abc import Sequence

from lanes.model.job import Job
from lanes.model.routes import PINNED, routes_of
from lanes.store.types import Connection


async def routes_handed_down(connection: Connection, parents: Sequence[int]) -> dict[int, str]:
    """For those of these jobs that name a node and belong to a backfill, the route of their follow-ups."""
    rows = await connection.fetch(
        f"""select job_id, min(backfill) from lanes.backfill_shares s where job_id = any($1::bigint[])
            and (select starts_with(route, '{PINNED}') from lanes.jobs where id = s.job_id) group by 1""",
        parents,
    )
    return {job_id: routes_of(backfill)[1] for job_id, backfill in rows}


async def keep_in_backfill(connection: Connection, pinned: Sequence[tuple[Job, str]]) -> None:
    """Each job has been enqueued, and comes with the route that its parent hands down."""
    if pinned:
        await connection.execute(
            """insert into lanes.backfill_shares
               select lanes.backfill_of(g.route), j.id
               from unnest($1::text[], $2::text[], $3::text[]) g (task, key, route), lateral (
                   select id, state from lanes.jobs where task = g.task collate "C" and key = g.key collate "C" limit 1
               ) j
               where j.state <> 'done' on conflict do nothing""",
            *zip(*((job.task, job.key, route) for job, route in pinned), strict=True),
        )
