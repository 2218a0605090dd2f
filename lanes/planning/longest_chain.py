"""The critical path: the chain of jobs that would end last even if none of them had to wait for a place."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import groupby
from typing import NamedTuple

from lanes.model.units import format_seconds
from lanes.planning.workload import Batch, Link, Workload

_TASKS_NAMED = 6


@dataclass(frozen=True)
class Step:
    """Jobs of one task, one after another. Only a single job in a small live graph has its key."""

    task: str
    key: str | None
    jobs: int
    seconds: float


@dataclass(frozen=True)
class CriticalPath:
    # It includes `waits_seconds`, until the first step is due.
    seconds: float
    waits_seconds: float
    steps: list[Step]

    def room(self, seconds: float) -> dict[str, float]:
        """For each task with several jobs on it: by what factor they could grow for the path to take so long."""
        jobs, own = Counter[str](), defaultdict[str, float](float)
        for step in self.steps:
            jobs[step.task] += step.jobs
            own[step.task] += step.seconds
        spare = seconds - self.seconds
        return {task: max(0.0, 1 + spare / own[task]) for task in jobs if jobs[task] > 1 and own[task]}

    def describe(self) -> str:
        runs = [(task, sum(s.jobs for s in steps)) for task, steps in groupby(self.steps, lambda s: s.task)]
        names = [task if jobs == 1 else f"{jobs:,} × {task}" for task, jobs in runs]
        if len(names) > _TASKS_NAMED:
            names[_TASKS_NAMED - 2 : -1] = ["..."]
        jobs = sum(step.jobs for step in self.steps)
        wait = f", the first not due for {format_seconds(self.waits_seconds)}" * bool(self.waits_seconds)
        return f"the critical path, {format_seconds(self.seconds)} through {jobs:,} jobs{wait}: {' → '.join(names)}"


class _End(NamedTuple):
    """When a batch ends at the earliest, the batch before it on that path, and how many of its own jobs are on it."""

    seconds: float
    previous: int | None
    jobs: int


def critical_path(workload: Workload) -> CriticalPath | None:
    """None unless it has more than one job."""
    chain = longest_chain(workload)
    if sum(jobs for _, jobs in chain) < 2:
        return None
    steps = [Step(batch.task, batch.key, jobs, jobs * _each(workload, batch)) for batch, jobs in chain]
    due = _due(chain[0][0])
    return CriticalPath(due + sum(step.seconds for step in steps), due, steps)


def longest_chain(workload: Workload) -> list[tuple[Batch, int]]:
    """Its batches in order, each with the number of its jobs that are on it."""
    batches = workload.batches
    sorter = TopologicalSorter[int | frozenset[int]]()
    for index, batch in enumerate(batches):
        sorter.add(index, *(link.batches for link in batch.links))
    for upstream in {link.batches for batch in batches for link in batch.links}:
        sorter.add(upstream, *upstream)
    ends: dict[int, _End] = {}
    latest: dict[frozenset[int], int] = {}
    for node in sorter.static_order():
        if isinstance(node, int):
            ends[node] = _end(workload, batches[node], ends, latest)
        else:
            latest[node] = max(node, key=lambda index: ends[index].seconds)
    tonight = (index for index, batch in enumerate(batches) if batch.count and not batch.backfill)
    at = max(tonight, key=lambda index: ends[index].seconds, default=None)
    chain, share = [], 1.0
    while at is not None:
        batch, end = batches[at], ends[at]
        chain.append((batch, end.jobs - _spared(end, share)))
        links = [link for link in batch.links if latest[link.batches] == end.previous]
        at, share = end.previous, max((link.last for link in links), default=1.0)
    return chain[::-1]


def _end(workload: Workload, batch: Batch, ends: dict[int, _End], latest: dict[frozenset[int], int]) -> _End:
    each = _each(workload, batch)

    def through(link: Link) -> _End:
        end = ends[previous := latest[link.batches]]
        ready = end.seconds - _spared(end, link.last) * _each(workload, workload.batches[previous])
        # Chains that follow others job for job run beside them, and end one job later.
        jobs = batch.depth if link.first >= link.last or end.jobs == 1 else 1
        if batch.at_latest is not None and batch.at_latest < ready:
            return _End(batch.at_latest + batch.depth * each, None, batch.depth)
        return _End(ready + jobs * each, previous, jobs)

    if not batch.count:
        return _End(0.0, None, 0)
    alone = _End(batch.due + batch.depth * each, None, batch.depth)
    return max([*map(through, batch.links), alone], key=lambda end: end.seconds)


def _spared(end: _End, share: float) -> int:
    """Of a batch's jobs in a row, the last ones, for which a dependent that needs this share does not wait."""
    return min(int((1 - share) * end.jobs + 1e-9), max(0, end.jobs - 1))


def _due(first: Batch) -> float:
    return max(first.due, first.at_latest or 0.0) if first.links else first.due


def _each(workload: Workload, batch: Batch) -> float:
    task = workload.tasks[batch.task]
    return batch.seconds_left + max(task.gap, task.handover) if batch.count else 0.0
