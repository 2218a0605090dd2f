"""All that the dashboard and the report say of one night."""

from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import NamedTuple

import asyncpg

from lanes.db.transactions import one_moment
from lanes.db.types import Connection
from lanes.model.gauges import Gauges
from lanes.model.window import Window
from lanes.operations import gauges
from lanes.operations.job_details import task_lanes
from lanes.planning.queries import alerts, forecasts
from lanes.queue import nodes, work_left
from lanes.web.queries import failures, timeline
from lanes.web.queries.timeline import Stretch, WorkerRow

_DAY = timedelta(days=1)

# Past the deadline, only attempts that were due before it make the night longer.
_EXTENT = """
    select min(started_at), min(started_at) filter (where ended_at >= $2), max(ended_at),
           coalesce(sum(elapsed) filter (where ended_at < $2), 0) > coalesce(sum(elapsed), 0) / 2
    from (select started_at, elapsed::float8, started_at + interval '1s' * coalesce(elapsed, 0) as ended_at
          from lanes.attempts
          where started_at >= $1 and started_at < $4
            and (started_at < $3 or started_at - interval '1s' * queued < $3) offset 0) attempts
"""
_SUMS = f"""
    select node, task, coalesce(max(worker), 0), count(*) as attempts,
           count(elapsed) as timed, count(*) filter (where {timeline.WENT_WRONG}) as wrong,
           coalesce(max(elapsed), 0) as longest,
           {", ".join(f"coalesce(sum({p}::float8), 0) as {p}" for p in ("compute", "wait", "stalled", "write"))}
    from lanes.attempts where started_at >= $1 and started_at <= $2 group by node, task
"""
_CANCELLED = """
    select count(*) from lanes.history
    where is_final and state = 'cancelled' and ended_at > $1 and ended_at <= $2 and run_at < $2 and not yields
"""


class TaskSums(NamedTuple):
    """`timed` leaves out the attempts that were lost with their node."""

    attempts: int
    timed: int
    wrong: int
    compute: float
    wait: float
    stalled: float
    write: float
    longest: float


@dataclass
class NightRecord:
    night: date
    read_at: datetime
    opens: datetime
    deadline: datetime
    ending: alerts.NightEnd
    alerts: list[alerts.Alert]
    forecasts: list[forecasts.StoredForecast]
    gauges: dict[str, Gauges]
    lane_of: dict[str, str]
    # The time that the rows cover.
    start: datetime
    end: datetime
    rows: list[WorkerRow] = field(default_factory=list)
    stretches: list[Stretch] = field(default_factory=list)
    tasks: dict[str, TaskSums] = field(default_factory=dict)
    causes: list[failures.Cause] = field(default_factory=list)
    other_causes: int = 0
    cancelled: int = 0
    # Of a night that goes on: whether a node is live, and the lanes that still have jobs.
    attended: bool = False
    unfinished_lanes: frozenset[str] = frozenset()

    @property
    def attempts(self) -> int:
        return sum(sums.attempts for sums in self.tasks.values())

    @property
    def is_past(self) -> bool:
        return self.read_at >= self.deadline


async def read_night(connection: Connection, window: Window, night: date) -> NightRecord:
    """A night runs from the deadline before it to its own, and on for as long as its jobs were late."""
    since, deadline = window.deadline_of(night - _DAY), window.deadline_of(night)
    opens, next_opening = window.opening_of(night), window.opening_of(night + _DAY)
    async with one_moment(connection):
        await connection.execute("set local max_parallel_workers_per_gather = 0; set local work_mem = '32MB'")
        now = await nodes.clock(connection)
        ending = await alerts.night_end(connection, night, since, deadline)
        goes_on = since <= now and (now < deadline or (ending.left > 0 and now < next_opening))
        running = await timeline.underway(connection) if goes_on else []
        (extent,) = await connection.fetch(_EXTENT, since, opens, deadline, next_opening)
        first, first_in_window, last, mostly_by_day = extent
        # A few jobs by day must not squeeze the night into a corner of the picture.
        starts = [first if mostly_by_day else first_in_window or first, *(run.started_at for run in running)]
        start = min(filter(None, starts), default=min(now, deadline))
        end = now if running or (goes_on and ending.left) else last or start
        record = NightRecord(
            *(night, now, opens, deadline, ending),
            await alerts.of_night(connection, night),
            await forecasts.of_night(connection, night),
            await gauges.of_night(connection, night),
            await task_lanes(connection),
            start,
            max(end, start + timedelta(milliseconds=10)),
        )
        record.cancelled = await connection.fetchval(_CANCELLED, since, deadline)
        if ending.left:
            record.attended = bool(await gauges.live_nodes(connection))
            record.unfinished_lanes = await work_left.lanes_before(connection, max(now, deadline))
        sums = await connection.fetch(_SUMS, start, record.end)
        if sums or running:
            await _add_attempts(connection, record, sums, running)
        # A job ends a commit later than its last attempt.
        until = max(deadline, record.end + timedelta(minutes=1) * (record.end > deadline))
        record.causes, record.other_causes = await failures.by_cause(connection, since, until)
    return record


async def has_attempts(connection: Connection, window: Window, night: date) -> bool:
    return bool(
        await connection.fetchval(
            "select count(*) from (select from lanes.attempts where started_at >= $1 and started_at < $2 limit 1) a",
            window.deadline_of(night - _DAY),
            window.deadline_of(night),
        )
    )


async def _add_attempts(
    connection: Connection, record: NightRecord, sums: list[asyncpg.Record], running: list[Stretch]
) -> None:
    workers: dict[tuple[str, str], int] = {}
    seen = [(row[0], row[1], row[2]) for row in sums] + [(run.node, run.task, run.worker) for run in running]
    for node, task, worker in seen:
        lane = record.lane_of.setdefault(task, "unknown")
        sized = record.gauges[node].lanes.get(lane) if node in record.gauges else None
        workers[node, lane] = max(workers.get((node, lane), sized.own if sized else 0), worker + 1)

    def order(place: tuple[str, str]) -> tuple[str, bool, str]:
        sized = record.gauges[place[0]].lanes.get(place[1]) if place[0] in record.gauges else None
        return place[0], bool(sized and sized.is_async), place[1]

    record.rows = timeline.rows_for({place: workers[place] for place in sorted(workers, key=order)})
    await timeline.fill(connection, record.rows, record.lane_of, record.start, record.end)
    stretches = [*await timeline.longest(connection, record.start, record.end), *running]
    record.stretches = sorted(stretches, key=lambda stretch: -stretch.elapsed)
    for task in sorted({row["task"] for row in sums}):
        rows = [row for row in sums if row["task"] == task]
        added = (sum(row[name] for row in rows) for name in TaskSums._fields[:-1])
        record.tasks[task] = TaskSums._make([*added, max(row["longest"] for row in rows)])
