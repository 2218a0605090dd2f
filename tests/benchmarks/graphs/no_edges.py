"""Jobs with no dependencies, beside the last release that had none."""

from functools import partial

from tests.benchmarks.speed.contenders import Lanes, Released
from tests.benchmarks.speed.rates import fill_and_drain

JOBS = 50_000


def no_edges(rig, figures):
    for task, title in (
        ("noop", "No-op jobs on two processes"),
        ("async_upsert", "Async jobs that upsert a row"),
    ):
        runs = {kind.name: partial(fill_and_drain, kind, rig, task, JOBS) for kind in (Lanes, Released)}
        rates = figures.interleave(runs)
        figures.show(f"{title}, a second", rates)
        figures.compare(
            f"{task}: lanes / {Released.name}", rates[Lanes.name], rates[Released.name], "at least", 1
        )
