"""From enqueue to start on an idle queue. All queues are up at once, and get single jobs in a random order."""

import asyncio
import random
import statistics
import time
from contextlib import AsyncExitStack
from functools import partial

import uvloop

from tests.benchmarks.speed.contenders import Celery, Lanes, PgQueuer

_PINGS, _WARM_UP, _SECONDS_APART = 600, 20, 0.01
_OURS = {"lanes, async": (Lanes, "async_noop"), "lanes, process": (Lanes, "noop")}
_THEIRS = {"PgQueuer": (PgQueuer, "async_noop"), "Celery": (Celery, "noop")}


async def _waits(rig):
    rig.forget_starts()
    turns = list(_OURS | _THEIRS) * _PINGS
    random.Random(1).shuffle(turns)
    senders, sent = {}, []
    async with AsyncExitStack() as running:
        for n, (name, (kind, task)) in enumerate((_OURS | _THEIRS).items(), len(turns)):
            contender = await asyncio.to_thread(running.enter_context, kind(rig))
            running.enter_context(contender.workers())
            senders[name] = partial(
                contender.send, await running.enter_async_context(contender.producer()), task
            )
            await senders[name](n)
            rig.wait_for_start(n)
        await asyncio.sleep(1)  # the last of the workers are still starting
        rig.checkpoint()
        for n, name in enumerate(turns):
            sent.append(time.time())
            await senders[name](n)
            await asyncio.sleep(_SECONDS_APART)
        starts = rig.wait_for_starts(len(turns))
    waits = {name: [] for name in senders}
    for name, start, moment in zip(turns, starts, sent, strict=True):
        waits[name].append(1000 * (start - moment))
    return {
        f"{name} p{percent}": statistics.quantiles(each[_WARM_UP:], n=100)[percent - 1]
        for name, each in waits.items()
        for percent in (50, 99)
    }


def latency(rig, figures):
    taken = figures.interleave({"all": lambda: uvloop.run(_waits(rig))})
    waits = {name: rounds for (_, name), rounds in taken.items()}
    figures.show("From enqueue to start when idle, ms", waits, 2)
    for name in _OURS:
        for quantile in ("p50", "p99"):
            best = list(map(min, *(waits[f"{peer} {quantile}"] for peer in _THEIRS)))
            figures.compare(
                f"{name} {quantile} / the better peer's", waits[f"{name} {quantile}"], best, "at most", 1
            )
