"""Which jobs wait for the next night when tonight has too many."""

import math
from collections import Counter

from lanes.planning.arithmetic import demands, totals, width
from lanes.planning.workload import Batch, Workload
from lanes.policy.ranks import is_urgent


def to_defer(workload: Workload, planned_seconds: float, next_opening: float = math.inf) -> dict[str, int]:
    """For each task, how many jobs to take from the end of its order so that the rest fit.

    A job is spared if deferring it frees nothing that is short, if a deadline needs it, or if no night would
    have room for it. Dependents come later in the order than what they wait for, and so are taken first.
    """
    over = _excess(workload, planned_seconds)
    whole_night = workload.config.window.fill * workload.config.window.seconds
    deferred: Counter[str] = Counter()
    # The end of these tasks' order is a job that is spared, and what goes before it must not wait for it.
    closed = set()
    ordered = sorted(zip(workload.order, workload.batches, strict=True), key=lambda o: (-o[0][0], o[0][1]))
    for (rank, _), batch in ordered:
        pressing = any(by is not None and by < next_opening for by in (batch.needed_by, batch.at_latest))
        if pressing or batch.backfill or not batch.count:
            continue
        in_line = not (batch.node or batch.due or batch.failures) and batch.parent is None
        if in_line and batch.seconds > whole_night:
            closed.add(batch.task)
        if not in_line or is_urgent(rank) or batch.task in closed:
            continue
        task = workload.tasks[batch.task]
        needs = {name: seconds * task.tries for name, seconds in demands(workload, batch).items() if seconds}
        lane_work = needs.get(f"lane:{task.lane}", 0)
        # A job that barely touches what is short, such as an export and the CPU, would free next to nothing.
        freeing = [over[name] / each for name, each in needs.items() if each >= lane_work / 10]
        jobs = min(batch.count, math.ceil(max([0, *freeing]) - 1e-9))
        deferred[batch.task] += jobs
        for name, each in needs.items():
            over[name] -= jobs * each
    return dict(+deferred)


def _excess(workload: Workload, planned_seconds: float) -> dict[str, float]:
    """The seconds of each resource that tonight's jobs want beyond what there is."""
    sums = totals(workload, with_retries=True)
    longest: dict[str, Batch] = {}
    for batch in sorted(workload.tonight, key=lambda batch: batch.seconds_left):
        longest[f"lane:{workload.tasks[batch.task].lane}"] = batch
    time = dict.fromkeys(sums, planned_seconds)
    for lane, job in longest.items():
        # As in `admit`, it comes off its lane's time, and so is no part of the lane's work.
        time[lane] -= min(job.seconds_left, planned_seconds / 2)
        # Elsewhere it takes only as much as it can use until the time is up.
        beyond = 1 - planned_seconds / max(job.seconds_left, planned_seconds)
        part = workload.tasks[job.task].tries * job.left / job.count
        for name, seconds in demands(workload, job).items():
            sums[name] -= seconds * part * (1 if name == lane else beyond)
    return {name: seconds - time[name] * width(workload, name) for name, seconds in sums.items()}
