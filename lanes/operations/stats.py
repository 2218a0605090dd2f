"""Each task's timings, for people."""

from dataclasses import dataclass, field
from datetime import date, timedelta

from lanes.db.transactions import one_moment
from lanes.db.types import Connection
from lanes.model.window import Window
from lanes.operations.job_details import task_lanes
from lanes.planning.workload import quantile
from lanes.queue import nodes

PHASES = ("compute", "wait", "write")

_SPREADS = ", ".join(
    f"percentile_disc(array[0.5, 0.95, 1]) within group (order by {phase}) filter (where outcome = 'done')"
    for phase in PHASES
)
_RETRIED = "charged and outcome <> 'done' and (j.state <> 'failed' or a.number < j.attempt) and j.state <> 'uncertain'"
_ATTEMPTS = f"""
    select a.task, count(*) filter (where outcome = 'done'), {_SPREADS}, max(peak_memory),
           count(*) filter (where retried), coalesce(sum(elapsed - stalled) filter (where retried), 0)
    from (
        select *, case when charged then (select {_RETRIED} from lanes.jobs j where j.id = a.job_id) end as retried
        from lanes.attempts a where started_at >= $1
    ) a
    group by 1
"""
# The mean of each bucket of durations stands for its jobs.
_ROUGH = """
    select task, ended, attempts, compute / attempts, wait / attempts, write / attempts
    from lanes.timings where night >= $1 and task <> all($2)
"""
_NIGHTS = """
    select task, night, coalesce(sum(attempts) filter (where ended = 'done'), 0), sum(compute + wait + write)
    from lanes.timings where night >= $1 group by 1, 2 order by 1, 2
"""


@dataclass(frozen=True)
class Spread:
    median: float
    p95: float
    max: float


@dataclass(frozen=True)
class Night:
    night: date
    jobs: int
    seconds: float


@dataclass
class TaskStats:
    """The phases are those of attempts that succeeded. They are not `exact` once the attempts are pruned."""

    lane: str | None = None
    jobs: int = 0
    compute: Spread | None = None
    wait: Spread | None = None
    write: Spread | None = None
    peak_memory: int | None = None
    retries: int = 0
    retry_rate: float = 0.0
    retry_seconds: float = 0.0
    exact: bool = True
    nights: list[Night] = field(default_factory=list)


async def read_stats(connection: Connection, window: Window, count: int) -> tuple[date, dict[str, TaskStats]]:
    """Tonight's date, and the figures of the last `count` nights, with tonight."""
    tonight = window.night_of(await nodes.clock(connection))
    first_night, since = tonight - timedelta(count - 1), window.deadline_of(tonight - timedelta(count))
    async with one_moment(connection):
        lanes = await task_lanes(connection)
        exact = await connection.fetch(_ATTEMPTS, since)
        rough = await connection.fetch(_ROUGH, first_night, [row[0] for row in exact if row[1]])
        nights = await connection.fetch(_NIGHTS, first_night)
        peaks = await connection.fetch("select task, nullif(max(peak), 0) from lanes.footprints group by 1")
    stats = {
        task: TaskStats(lanes.get(task)) for task in sorted({*lanes, *(row[0] for row in (*exact, *nights))})
    }
    for task, jobs, *spreads, peak, retries, lost in exact:
        compute, wait, write = (values and Spread(*values) for values in spreads)
        stats[task] = TaskStats(
            lanes.get(task), jobs, compute, wait, write, peak, retries, retry_seconds=lost
        )
    for task in {row[0] for row in rough if row[1] == "done"}:
        done = [row[2:] for row in rough if row[0] == task and row[1] == "done"]
        retried = [row[2:] for row in rough if row[0] == task and row[1].startswith("retried")]
        compute, wait, write = (_spread([(row[phase], row[0]) for row in done]) for phase in (1, 2, 3))
        stats[task] = TaskStats(
            *(lanes.get(task), round(sum(row[0] for row in done)), compute, wait, write),
            peak_memory=next((peak for name, peak in peaks if name == task), None),
            retries=round(sum(row[0] for row in retried)),
            retry_seconds=sum(row[0] * (row[1] + row[2]) for row in retried),
            exact=False,
        )
    for task, night, jobs, seconds in nights:
        stats[task].nights.append(Night(night, round(jobs), seconds))
    for found in stats.values():
        found.retry_rate = found.retries / max(found.jobs, 1)
    return tonight, stats


def _spread(weighted: list[tuple[float, float]]) -> Spread:
    return Spread(quantile(weighted, 0.5), quantile(weighted, 0.95), max(weighted)[0])
