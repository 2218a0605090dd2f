"""From one job's start to the next in a chain, beside the time from enqueue to start on the same idle node."""

import statistics
import time
from functools import partial
from itertools import pairwise

import lanes
from tests.benchmarks.graphs.trace import check_order
from tests.benchmarks.speed.contenders import Lanes

LINKS, _PINGS, _SECONDS_APART = 1000, 200, 0.01
_TASKS = {"async": "async_noop", "process": "noop"}


def _milliseconds(rig, task):
    rig.forget_starts()
    with Lanes(rig) as contender, contender.workers(), lanes.connect_sync(contender.config) as queue:
        job = getattr(contender.tasks, task).job
        queue.enqueue(job(LINKS + _PINGS))
        rig.wait_for_start(LINKS + _PINGS)
        time.sleep(1)
        sent = []
        for n in range(LINKS, LINKS + _PINGS):
            sent.append(time.time())
            queue.enqueue(job(n))
            time.sleep(_SECONDS_APART)
        last = job(0)
        for n in range(1, LINKS):
            last = job(n).after(last)
        queue.enqueue(last)
        starts = rig.wait_for_starts(LINKS + _PINGS)
    check_order([(), *((n,) for n in range(LINKS - 1))], starts, starts)
    links = [1000 * (later - earlier) for earlier, later in pairwise(starts[:LINKS])]
    return {
        "enqueue to start": statistics.median(
            1000 * (b - a) for a, b in zip(sent, starts[LINKS:], strict=True)
        ),
        "link": statistics.median(links),
        "link p99": statistics.quantiles(links, n=100)[-1],
    }


def chain(rig, figures):
    taken = figures.interleave({kind: partial(_milliseconds, rig, task) for kind, task in _TASKS.items()})
    figures.show(f"A chain of {LINKS:,} jobs, ms", {", ".join(name): each for name, each in taken.items()}, 2)
    for kind in _TASKS:
        name = f"chain, {kind}: link / enqueue to start"
        figures.compare(name, taken[kind, "link"], taken[kind, "enqueue to start"], "at most", 1.5)
