"""Which jobs wait for the next night when tonight has too many."""

import math
from collections import Counter

from lanes.planning.arithmetic import demands, longest_by_lane, totals, typical_jobs, width
from lanes.planning.workload import Workload
from lanes.policy.ranks import is_urgent


def to_defer(workload: Workload, planned_seconds: float) -> dict[str, int]:
    """For each task, how many jobs to take from the end of its order so that the rest fit as `admit` has it.

    A job is spared if deferring it frees nothing that is short, or if no night would have room for it.
    """
    longest = longest_by_lane(workload)
    over = {}
    for resource, seconds in totals(workload, with_retries=True).items():
        margin = longest[resource.removeprefix("lane:")] if resource.startswith("lane:") else 0
        over[resource] = seconds - max(planned_seconds - margin, planned_seconds / 2) * width(
            workload, resource
        )
    typical = typical_jobs(workload)
    for giant in (batch for batch in workload.tonight if batch.giant):
        # The margin is there for it, so in its lane's work it counts as any other job.
        task, beyond = workload.tasks[giant.task], giant.left * (giant.seconds - typical[giant.task].seconds)
        over[f"lane:{task.lane}"] -= beyond * task.tries
    whole_night = workload.config.window.fill * workload.config.window.seconds
    deferred: Counter[str] = Counter()
    for batch in sorted(
        workload.tonight, key=lambda b: (-b.rank, b.busy if b.estimate is None else b.estimate)
    ):
        in_line = not (batch.node or batch.due or batch.after or batch.failures) and batch.parent is None
        if not in_line or is_urgent(batch.rank) or batch.seconds > whole_night:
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
