"""Reads the queue for planning: like jobs as one row, so that a million come as a few hundred."""

from lanes.model.snapshot import Queued, Snapshot, Stint
from lanes.model.window import Window
from lanes.store import footprints, nodes, pauses, timings
from lanes.store.reports import snapshot
from lanes.store.types import Connection

BACKFILL = "starts_with(route, 'backfill:')"
_STINT_JOBS = 1500
# Where jobs have more different priorities than this, neighbours are taken as one.
_RANKS = 32
_PARTS_LOOKED_AT = 20


def _band(per_doubling: int) -> str:
    return f"floor({per_doubling} / ln(2::float8) * ln(greatest(-shortness, 1e-9)))"


_READY = f"""
    with alike as (
        select task, rank, {BACKFILL} as backfill, estimate is null as sized, {_band(8)} as band,
               count(*) as jobs, avg(size) as size, avg(estimate) as estimate, max(size) as largest
        from lanes.jobs where state = 'waiting' and ready group by 1, 2, 3, 4, 5
    ), ranked as (select *, dense_rank() over (order by rank) as place from alike),
    levels as (select *, place * {_RANKS} / greatest(max(place) over (), {_RANKS}) as level from ranked)
    select task, sum(jobs)::bigint, min(min(rank)) over (partition by level), backfill,
           sum(size * jobs) / sum(jobs), sum(estimate * jobs) / sum(jobs), max(largest)
    from levels group by task, level, backfill, sized, band order by 1, 3, band, sized
"""
# Moments are told apart to a fiftieth of their distance.
_DELAYED = f"""
    select task, count(*), min(rank), {BACKFILL}, avg(size), avg(estimate), max(size),
           max(greatest(date_part('epoch', run_at - now()), 0)), max(failures)
    from lanes.jobs where state = 'waiting' and not ready and not awaits and (run_at < $1 or failures > 0)
    group by task, {BACKFILL}, estimate is null, {_band(1)}, failures > 0,
             floor(50 * ln(greatest(date_part('epoch', run_at - now()), 1)))
    order by 1, 8, 5
"""
_RUNNING = f"""
    select task, count(*), min(rank), {BACKFILL}, avg(size), avg(estimate), null::float8, 0::float8, max(failures),
           (select name from lanes.nodes where id = node_id), date_part('epoch', now() - claimed_at)
    from lanes.jobs where state = 'running'
    group by task, {BACKFILL}, node_id, claimed_at, estimate is null, {_band(8)} order by 1, 11
"""
_JOINS = f"""
    select j.task, count(*), min(j.rank), {BACKFILL}, avg(j.size), avg(j.estimate), null::float8, 0::float8, 0,
           null::text, 0::float8, parts.tasks, coalesce(parts.blocked, false)
    from lanes.jobs j, lateral (
        select array_agg(distinct task) filter (where not ended) as tasks, bool_or(ended) as blocked
        from (select task, ended from lanes.part_ends
              where join_id = j.id and holds and place >= (select checked from lanes.joins where job_id = j.id)
              order by place limit {_PARTS_LOOKED_AT}) first
    ) parts
    where j.state = 'waiting' and not j.ready and j.awaits
    group by j.task, {BACKFILL}, parts.tasks, parts.blocked order by max(j.id) desc
"""
_STINTS = f"""
    select a.task, a.node, a.worker, date_part('epoch', a.started_at - now()), a.queued, a.elapsed, a.compute,
           a.stalled, date_part('epoch', min(j.finished_at) over () - now())
    from (select id, finished_at from lanes.jobs
          where state = 'done' and finished_at is not null and args is not null
          order by finished_at desc limit {_STINT_JOBS}) j,
         lateral (select * from lanes.attempts where job_id = j.id and elapsed > 0 offset 0) a
"""


async def read_snapshot(connection: Connection, window: Window, trend: bool = False) -> Snapshot:
    """Jobs that are delayed past the next deadline belong to a later night, and are left out."""
    async with snapshot(connection):
        await connection.execute(
            "set local enable_seqscan = off; set local max_parallel_workers_per_gather = 0"
        )
        now = await nodes.clock(connection)
        rows = [
            *await connection.fetch(_RUNNING),
            *await connection.fetch(_READY),
            *await connection.fetch(_DELAYED, window.deadline_of(window.night_of(now))),
            *await connection.fetch(_JOINS),
        ]
        stints = await connection.fetch(_STINTS)
        return Snapshot(
            now,
            [Queued(*row) for row in rows],
            [(kind, name) for kind, name in await pauses.paused(connection)],
            await timings.live_setups(connection),
            *await timings.last_nights(connection),
            await timings.recent(connection),
            [Stint(*row[:-1]) for row in stints],
            stints[0][-1] if len(stints) >= _STINT_JOBS else -float("inf"),
            await footprints.load_footprints(connection),
            await timings.night_totals(connection) if trend else [],
        )
