"""Large graphs of async no-ops, each beside one of a tenth of its size. Each runs once."""

import importlib
import multiprocessing
import os
import re
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import lanes
from tests.benchmarks.graphs.trace import check_order
from tests.benchmarks.speed.contenders import Lanes

_WIDTH = 1000
# Ten times the jobs may take this many times as much.
_ABOUT_LINEAR = 13


def fan_in(jobs):
    return [*[()] * jobs, range(jobs)]


def fan_out(jobs):
    return [(), *[(0,)] * jobs]


def layers(jobs):
    """Each job waits for two of the layer before."""
    later = ((n - _WIDTH, n - _WIDTH - n % _WIDTH + (n + 1) % _WIDTH) for n in range(_WIDTH, jobs))
    return [*[()] * _WIDTH, *later]


SIZES = {fan_in: 100_000, fan_out: 100_000, layers: 1_000_000}


def _peak_mib(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def _produce(config, shape, size):
    """In a process of its own, whose memory is then that of this graph alone."""
    task, graph, jobs = importlib.import_module("on_lanes").async_noop, shape(size), []
    with lanes.connect_sync(config) as queue:
        began = time.time()
        for n, upstream in enumerate(graph):
            jobs.append(task.job(n).after(*(jobs[other] for other in upstream)) if upstream else task.job(n))
        queue.enqueue_many(jobs)
        return began, time.time(), _peak_mib(os.getpid())


def _run(rig, shape, size):
    rig.forget_starts()
    rig.checkpoint()
    graph = shape(size)
    with Lanes(rig) as contender, contender.workers() as node:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as producer:
            began, enqueued, memory = producer.submit(_produce, contender.config, shape, size).result()
        starts = rig.wait_for_starts(len(graph))
        ended = contender.end_of("async_noop", len(graph), starts)
        check_order(graph, starts, starts)
        return {
            "seconds to enqueue": enqueued - began,
            "seconds to the first start": min(starts) - began,
            "seconds in all": ended - began,
            "the producer's peak MiB": memory,
            "the supervisor's peak MiB": _peak_mib(node.pid),
        }


def scale(shape, rig, figures):
    name, size = shape.__name__.replace("_", "-"), SIZES[shape]
    print(f"\n{name:<30}{size // 10:>12,}{size:>12,}", flush=True)
    small, large = _run(rig, shape, size // 10), _run(rig, shape, size)
    for figure in small:
        print(f"  {figure:<28}{small[figure]:>12,.1f}{large[figure]:>12,.1f}")
    for figure in list(small)[2:]:
        figures.compare(f"{name}: {figure}", [large[figure]], [small[figure]], "at most", _ABOUT_LINEAR)
