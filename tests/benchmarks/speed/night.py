"""The reference night at 1/750 of its length, with a sleep for each job, and the memory that it takes."""

import importlib
from contextlib import ExitStack
from functools import partial

import lanes
from tests.benchmarks.speed.contenders import Celery, Lanes
from tests.benchmarks.speed.rig import family

SCALE = 750
PLACES = {"heavy": 2, "light": 2, "external": 6}
# Each job's lane and its seconds in the real night. The short ones are ten times fewer and longer.
GIANT_LAST = [*[("light", 7)] * 900, *[("external", 45)] * 250, *[("heavy", 42)] * 499, ("heavy", 3300)]
GIANT_FIRST = [GIANT_LAST[-1], *GIANT_LAST[:-1]]
HEAVY_LANE_SECONDS = sum(seconds for lane, seconds in GIANT_LAST if lane == "heavy") / PLACES["heavy"] / SCALE


def _watch(rig, night, workers):
    rig.wait_for_start(night.index(("heavy", 42)) + 100)
    memory = sum(process.memory_full_info().pss for process in family(*workers)) / 2**20
    starts = rig.wait_for_starts(len(night))
    end = max(start + seconds / SCALE for start, (_, seconds) in zip(starts, night, strict=True))
    return {"length": (end - min(starts)) / HEAVY_LANE_SECONDS, "memory": memory}


def _on_lanes(rig):
    def job(n, lane, seconds):
        size = {"size": seconds} if lane == "heavy" else {}
        return getattr(contender.tasks, lane).job(n=n, seconds=seconds / SCALE, **size)

    rig.forget_starts()
    with Lanes(rig) as contender:
        contender.configure(slots=PLACES["external"])
        with lanes.connect_sync(contender.config) as queue:
            queue.enqueue_many(job(n, *kind) for n, kind in enumerate(GIANT_LAST))
        with contender.workers() as node:
            figures = _watch(rig, GIANT_LAST, [node])
            contender.end_of("heavy", 500, None)
    return figures


def _on_celery(rig, night):
    rig.forget_starts()
    with Celery(rig) as contender, ExitStack() as stack:
        tasks = importlib.import_module("on_celery")
        workers = [stack.enter_context(contender.workers(q, n, prefetch=1)) for q, n in PLACES.items()]
        # Its workers take seconds to start, and not together, so they are ready before the first job.
        for n, queue in enumerate(PLACES, len(night)):
            tasks.noop.apply_async([n], queue=queue)
            rig.wait_for_start(n)
        heavy_first = sorted(enumerate(night), key=lambda job: job[1][0] != "heavy")
        for n, (queue, seconds) in heavy_first:
            tasks.sleep.apply_async([n, seconds / SCALE], queue=queue)
        return _watch(rig, night, workers)


def night(rig, figures):
    runs = {
        "lanes": partial(_on_lanes, rig),
        "Celery": partial(_on_celery, rig, GIANT_LAST),
        "Celery, giant put first by hand": partial(_on_celery, rig, GIANT_FIRST),
    }
    taken = figures.interleave(runs)
    title = f"The night's length, over its heavy lane's {HEAVY_LANE_SECONDS:.2f} s"
    figures.show(title, {name: taken[name, "length"] for name in runs}, 3)
    figures.judge("night: lanes", taken["lanes", "length"], "at most", 1.03)
    figures.show("Its memory (PSS), MiB", {name: taken[name, "memory"] for name in ("lanes", "Celery")})
    figures.compare(
        "memory: lanes / Celery", taken["lanes", "memory"], taken["Celery", "memory"], "at most", 0.4
    )
