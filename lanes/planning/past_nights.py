"""What past nights held."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import date

from lanes.planning.arithmetic import CPU, width
from lanes.planning.snapshot import Queued, Snapshot, Timing
from lanes.planning.workload import Workload
from lanes.policy.estimates import NO_SIZE


def past_jobs(task: str, timings: Iterable[Timing]) -> list[Queued]:
    """The task's usual mix of sizes. With no timings it is one job, which a plan names as unknown."""
    jobs, sizes = defaultdict[int, float](float), defaultdict[int, float](float)
    for row in timings:
        if row.task == task and row.ended == "done":
            jobs[row.band] += row.attempts
            sizes[row.band] += row.size
    return [
        Queued(task, max(1, round(count)), size=None if band == NO_SIZE else sizes[band] / count)
        for band, count in sorted(jobs.items() or [(NO_SIZE, 1)])
    ]


def past_needs(workload: Workload, snapshot: Snapshot, tonight: date) -> dict[date, float]:
    """How long each past night's jobs would take on today's lanes and cores, by hand."""
    sums: defaultdict[date, Counter[str]] = defaultdict(Counter)
    for row in snapshot.nights:
        if row.night < tonight and (task := workload.tasks.get(row.task)):
            needs = {CPU: row.compute, f"lane:{task.lane}": row.compute + row.wait}
            sums[row.night].update(
                needs | {f"partner:{use.partner}": use.share * row.wait for use in task.uses}
            )
    return {
        night: max(seconds / width(workload, name) for name, seconds in needs.items())
        for night, needs in sums.items()
    }
