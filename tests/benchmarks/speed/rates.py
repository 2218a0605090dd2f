"""Throughput and latency, side by side."""

import asyncio
import statistics
import time
from functools import partial

import uvloop

from tests.benchmarks.speed.contenders import Celery, Dramatiq, Lanes, PgQueuer
from tests.support.postgres import query

_PINGS, _WARM_UP, _SECONDS_APART = 400, 20, 0.01


def drain(contender, task, jobs, meanwhile=lambda _workers: None):
    """Jobs a second, from the first start to the last acknowledgement."""
    rig = contender.rig
    rig.forget_starts()
    rig.checkpoint()
    with contender.workers() as workers:
        starts = rig.wait_for_starts(jobs, partial(meanwhile, workers))
        end = contender.end_of(task, jobs, starts)
    if task == "async_upsert":
        assert query(contender.url, "select count(*) from results where value = 2 * id") == [(jobs,)]
    return jobs / (end - min(starts))


def _fill_and_drain(kind, rig, task, jobs):
    with kind(rig) as contender:
        contender.enqueue(task, jobs)
        return drain(contender, task, jobs)


def _race(rig, figures, title, task, jobs, target):
    """`jobs` gives each contender a few seconds of work. The second is the one to beat."""
    rates = figures.interleave({k.name: partial(_fill_and_drain, k, rig, task, n) for k, n in jobs.items()})
    figures.show(f"{title}, a second", rates)
    peer = list(jobs)[1].name
    figures.compare(f"{task}: lanes / {peer}", rates["lanes"], rates[peer], "at least", target)


def upserts(rig, figures):
    _race(
        rig, figures, "Async jobs that upsert a row", "async_upsert", {Lanes: 100_000, PgQueuer: 10_000}, 12
    )


def async_noops(rig, figures):
    _race(rig, figures, "Async no-op jobs", "async_noop", {Lanes: 100_000, PgQueuer: 30_000}, 3)


def process_noops(rig, figures):
    jobs = {Lanes: 100_000, Dramatiq: 10_000, Celery: 3000}
    _race(rig, figures, "No-op jobs on two processes", "noop", jobs, 5)


def enqueues(rig, figures):
    def rate(kind, jobs=100_000):
        with kind(rig) as contender:
            rig.checkpoint()
            return jobs / contender.enqueue("async_noop", jobs)

    rates = figures.interleave({kind.name: partial(rate, kind) for kind in (Lanes, PgQueuer)})
    figures.show("Jobs enqueued in bulk with keys, a second", rates)
    figures.compare("enqueue: lanes / PgQueuer", rates["lanes"], rates["PgQueuer"], "at least", 1.5)


def _latency(kind, rig, task):
    async def ping(contender):
        sent = []
        async with contender.producer() as producer:
            await contender.send(producer, task, _PINGS)
            rig.wait_for_start(_PINGS)
            await asyncio.sleep(1)  # the last of the workers are still starting
            for n in range(_PINGS):
                sent.append(time.time())
                await contender.send(producer, task, n)
                await asyncio.sleep(_SECONDS_APART)
        return sent

    rig.forget_starts()
    with kind(rig) as contender, contender.workers():
        rig.checkpoint()
        sent = uvloop.run(ping(contender))
        starts = rig.wait_for_starts(_PINGS)
    waits = [1000 * (start - moment) for start, moment in zip(starts, sent, strict=True)][_WARM_UP:]
    return {"p50": statistics.median(waits), "p99": statistics.quantiles(waits, n=100)[98]}


def latency(rig, figures):
    ours = {"lanes, async": (Lanes, "async_noop"), "lanes, process": (Lanes, "noop")}
    theirs = {"PgQueuer": (PgQueuer, "async_noop"), "Celery": (Celery, "noop")}
    waits = figures.interleave(
        {n: partial(_latency, k, rig, task) for n, (k, task) in (ours | theirs).items()}
    )
    figures.show("From enqueue to start when idle, ms", {" ".join(k): v for k, v in waits.items()}, 2)
    for name in ours:
        for quantile in ("p50", "p99"):
            best = list(map(min, *(waits[peer, quantile] for peer in theirs)))
            figures.compare(
                f"{name} {quantile} / the better peer's", waits[name, quantile], best, "at most", 1
            )
