"""Reads the queue for planning: like jobs as one row, so that a million come as a few hundred."""

import asyncpg

from lanes.db.transactions import one_moment
from lanes.db.types import Connection
from lanes.model.window import Window
from lanes.planning.queries import footprints, timings
from lanes.planning.snapshot import AttemptSample, Queued, Snapshot
from lanes.queue import nodes, pauses

_SAMPLE_JOBS = 1500
# Where jobs have more different priorities than this, neighbours are taken as one.
_RANKS = 32
_PARTS_LOOKED_AT = 20
# Only the longest lines for locks can decide a night.
_LOCKS = 16
_ALIKE = """task, count(*) as jobs, min(rank) as rank, yields as backfill,
             avg(size) as size, avg(estimate) as estimate"""
_PIN = "case when pinned then node end"


def _band(per_doubling: int) -> str:
    return f"floor({per_doubling} / ln(2::float8) * ln(greatest(-shortness, 1e-9)))"


# The first step sees every job, so it does as little as it can.
_READY = f"""
    with alike as (
        select task, rank, yields, {_PIN} as for_node, estimate is null as sized, {_band(8)} as band, count(*) as jobs,
               sum(size) as sizes, count(size) as with_size, sum(estimate) as estimates, max(size) as largest
        from lanes.unfinished where waits_for = 'place' and claim is null group by 1, 2, 3, 4, 5, 6
    ), ranked as (select *, dense_rank() over (order by rank) as place from alike),
    levels as (select *, place * {_RANKS} / greatest(max(place) over (), {_RANKS}) as level from ranked)
    select task, sum(jobs)::bigint as jobs, min(min(rank)) over (partition by level) as rank,
           yields as backfill, for_node as pinned, sum(sizes) / sum(with_size) as size,
           sum(estimates) / sum(jobs) as estimate, max(largest) as largest
    from levels group by task, level, yields, for_node, sized, band order by 1, 3, band, sized
"""
# Moments are told apart to a fiftieth of their distance.
_DELAYED = f"""
    with longest_lines as (
        select lock as line from lanes.unfinished where waits_for = 'lock'
        group by 1 order by count(*) desc, 1 limit {_LOCKS}
    )
    select {_ALIKE}, max(size) as largest, {_PIN} as pinned, line as lock,
           max(greatest(date_part('epoch', run_at - now()), 0)) as due, max(failures) as failures
    from lanes.unfinished left join longest_lines on line = lock
    where waits_for in ('time', 'lock') and claim is null and (run_at < $1 or failures > 0)
    group by task, yields, {_PIN}, line, estimate is null, {_band(1)}, failures > 0,
             floor(50 * ln(greatest(date_part('epoch', run_at - now()), 1)))
    order by task, due, size
"""
_RUNNING = f"""
    select {_ALIKE}, max(failures) as failures, (select name from lanes.nodes where id = node_id) as node,
           date_part('epoch', now() - claimed_at) as running_for
    from lanes.unfinished where claim is not null
    group by task, yields, node_id, claimed_at, estimate is null, {_band(8)} order by task, running_for
"""
_JOINS = f"""
    select {_ALIKE}, parts.tasks as after, coalesce(parts.blocked, false) as blocked
    from lanes.unfinished j, lateral (
        select array_agg(distinct task) filter (where not ended) as tasks, bool_or(ended) as blocked
        from (select (select task from lanes.operations where id = up.id),
                     up.standing = 'stuck' and not j.allow_failed as ended
              from lanes.edges e, lanes.upstream_of(e.upstream, e.kind, e.waived) up
              where downstream = j.id and e.standing <> 'met'
              limit {_PARTS_LOOKED_AT}) first
    ) parts
    where j.waits_for in ('upstream', 'blocked') and j.claim is null and j.run_at < $1
    group by task, yields, parts.tasks, parts.blocked order by max(j.id) desc
"""
_SAMPLES = f"""
    select a.task, a.node, a.worker, date_part('epoch', a.started_at - now()), a.queued, a.elapsed, a.compute,
           a.stalled, date_part('epoch', min(j.finished_at) over () - now())
    from (select job_id as id, ended_at as finished_at from lanes.history where is_final and state = 'done'
          order by ended_at desc limit {_SAMPLE_JOBS}) j,
         lateral (select * from lanes.attempts where job_id = j.id and elapsed > 0 offset 0) a
"""
_LAST_FORECAST = """
    select n.name, date_part('epoch', t.began_at - now()),
           date_part('epoch', coalesce(t.ended_at, n.stopped_at, greatest(n.heartbeat_at, t.began_at)) - now())
    from lanes.forecast_turn t join lanes.nodes n on n.id = t.node_id
"""


async def _ready(connection: Connection) -> list[asyncpg.Record]:
    # PostgreSQL expects a band for each size, and would sort all the jobs on disk to group them.
    await connection.execute("set local enable_sort = off")
    rows = await connection.fetch(_READY)
    await connection.execute("set local enable_sort to default")
    return rows


async def read_snapshot(connection: Connection, window: Window, trend: bool = False) -> Snapshot:
    """Jobs that are delayed past the next deadline belong to a later night, and are left out."""
    async with one_moment(connection):
        await connection.execute(
            "set local enable_seqscan = off; set local max_parallel_workers_per_gather = 0"
        )
        now = await nodes.clock(connection)
        deadline = window.deadline_of(window.night_of(now))
        rows = [
            *await connection.fetch(_RUNNING),
            *await _ready(connection),
            *await connection.fetch(_DELAYED, deadline),
            *await connection.fetch(_JOINS, deadline),
        ]
        samples = await connection.fetch(_SAMPLES)
        return Snapshot(
            now,
            [Queued(**row) for row in rows],
            [(kind, name) for kind, name in await pauses.paused(connection)],
            await timings.live_setups(connection),
            *await timings.last_nights(connection),
            await timings.recent(connection),
            [AttemptSample(*row[:-1]) for row in samples],
            samples[0][-1] if len(samples) >= _SAMPLE_JOBS else -float("inf"),
            await footprints.load_footprints(connection),
            await timings.night_totals(connection) if trend else [],
            {node: (start, end) for node, start, end in await connection.fetch(_LAST_FORECAST)},
        )
