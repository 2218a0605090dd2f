"""A night's attempts, summed in the database to what a picture can show."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from lanes.db.types import Connection

BINS = 300
MOST_ROWS = 96
# The longest attempts come one by one, with their keys.
_NAMED = 300
WENT_WRONG = "outcome not in ('done', 'snooze')"

# `starts` and `ends` count in bins. An attempt falls in few (first, last) pairs of them, however many there are.
_CELLS = f"""
    select row, floor(starts)::int, floor(ends)::int, count(*), sum(starts), sum(ends), sum(stalled),
           count(*) filter (where wrong), count(*) filter (where again)
    from (
        select p.row + coalesce(a.worker, 0) / p.fold as row, starts,
               starts + coalesce(elapsed, 0) / $3::float8 as ends, coalesce(stalled, 0)::float8 as stalled,
               {WENT_WRONG} as wrong, number > 1 as again
        from lanes.attempts a
        join unnest($4::text[], $5::text[], $6::int[], $7::int[]) p (node, task, row, fold)
            on p.node = a.node and p.task collate "C" = a.task,
        lateral (select date_part('epoch', started_at - $1) / $3::float8 as starts) scaled
        where started_at >= $1 and started_at <= $2 offset 0
    ) placed group by 1, 2, 3
"""
_LONGEST = f"""
    select job_id, a.task, left(key, 200), node, coalesce(worker, 0), started_at, elapsed, number, outcome
    from (select job_id, task, node, worker, started_at, elapsed, number, outcome from lanes.attempts
          where started_at >= $1 and started_at <= $2 and elapsed is not null
          order by elapsed desc limit {_NAMED}) a,
         lateral (select key from lanes.operations where id = job_id offset 0) j
    order by elapsed desc
"""


class Stretch(NamedTuple):
    """One attempt. Its outcome is "running" until it has one."""

    job_id: int
    task: str
    key: str
    node: str
    worker: int
    started_at: datetime
    elapsed: float
    number: int
    outcome: str


@dataclass
class WorkerRow:
    """One worker, or several in a row where there are too many to draw."""

    node: str
    lane: str
    first: int
    workers: int
    # For each bin: the workers at work, on average, and the seconds of work without stalls.
    busy: list[float] = field(default_factory=lambda: [0.0] * BINS)
    work: list[float] = field(default_factory=lambda: [0.0] * BINS)
    # The bins in which an attempt ended badly, and those in which a retry began.
    wrong: set[int] = field(default_factory=set)
    retried: set[int] = field(default_factory=set)


def rows_for(workers: Mapping[tuple[str, str], int]) -> list[WorkerRow]:
    """`workers` counts them by node and lane. The largest lanes are the first to share rows."""
    counts = workers.values()
    most = next((n for n in range(MOST_ROWS, 1, -1) if sum(min(n, c) for c in counts) <= MOST_ROWS), 1)
    rows = []
    for (node, lane), count in workers.items():
        fold = -(-count // most)
        rows += [WorkerRow(node, lane, first, min(fold, count - first)) for first in range(0, count, fold)]
    return rows


async def fill(
    connection: Connection, rows: list[WorkerRow], lane_of: Mapping[str, str], start: datetime, end: datetime
) -> None:
    bin_seconds = (end - start).total_seconds() / BINS
    places = [
        (row.node, task, place, row.workers)
        for place, row in enumerate(rows)
        if row.first == 0
        for task, lane in lane_of.items()
        if lane == row.lane
    ]
    cells = await connection.fetch(_CELLS, start, end, bin_seconds, *zip(*places, strict=True))
    for place, first, last, count, starts, ends, stalled, wrong, again in cells:
        row = rows[place]
        unstalled = max(0.0, bin_seconds - stalled / (ends - starts)) if ends > starts else 0.0
        for at in range(first, min(last + 1, BINS)):
            share = (ends if at == last else (at + 1) * count) - (starts if at == first else at * count)
            row.busy[at] += share
            row.work[at] += share * unstalled
        if wrong:
            row.wrong.add(min(last, BINS - 1))
        if again:
            row.retried.add(min(first, BINS - 1))


async def longest(connection: Connection, start: datetime, end: datetime) -> list[Stretch]:
    return [Stretch(*row) for row in await connection.fetch(_LONGEST, start, end)]


async def underway(connection: Connection) -> list[Stretch]:
    """What nodes last said that they run, if those claims still stand."""
    rows = await connection.fetch(
        """
        with said as materialized (
            select node, (run->>0)::bigint as job_id, (run->>1)::bigint as claim, (run->>2)::int as worker,
                   published_at - make_interval(secs => (run->>3)::float8) as started_at
            from (select distinct on (node) g.* from lanes.gauges g
                  join lanes.nodes n on n.id = g.node_id and n.stopped_at is null
                  order by node, night desc) latest, jsonb_array_elements(gauges->'underway') run
        )
        select job_id, task, left(key, 200), node, worker, started_at,
               greatest(date_part('epoch', now() - started_at), 0), attempt, 'running'
        from said, lateral (select task, key, attempt from lanes.unfinished join lanes.operations using (id, task)
                            where id = job_id and claim = said.claim offset 0) j
        """
    )
    return [Stretch(*row) for row in rows]
