"""Works out a task's `after=` for every row before any is enqueued, as nodes will afterwards."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from graphlib import TopologicalSorter

import msgspec

from lanes.backfill import records
from lanes.backfill.request import Request
from lanes.db.types import Connection
from lanes.model.errors import InvalidJob
from lanes.model.graph import Graph, Name, describe_cycle, find_cycle
from lanes.model.job import Job
from lanes.model.units import counted
from lanes.queue import nodes, resolving
from lanes.queue.declared import expand, taken_keys
from lanes.queue.enqueue_graph import dating, refuse_cycle


@dataclass
class Rehearsal:
    # Each job that would run, with those that it would wait for.
    upstream: dict[Name, list[Name]] = field(default_factory=dict)
    # The sizes of the jobs that `after=` would bring in, by task.
    brought_in: defaultdict[str, list[float | None]] = field(default_factory=lambda: defaultdict(list))
    # What refs name, and neither the queue nor the backfill has.
    missing: list[Name] = field(default_factory=list)

    def remarks(self) -> list[str]:
        said = []
        if counts := [f"{len(sizes):,} of {task}" for task, sizes in sorted(self.brought_in.items())]:
            said.append(f"after= brings in more jobs: {', '.join(counts)}.")
        if self.missing:
            task, key = self.missing[0]
            said.append(
                f"after= names {counted(len(self.missing), 'job')} that nobody has enqueued, first {task} {key!r}. "
                "What waits for such a job is blocked until it is enqueued, or waived with `lanes waive`."
            )
        return said

    def longest_chain(self, seconds: Mapping[str, float]) -> tuple[float, int]:
        """Its seconds and its jobs, given the seconds that a job of each task takes."""
        chains: dict[Name, tuple[float, int]] = {}
        for name in filter(self.upstream.__contains__, TopologicalSorter(self.upstream).static_order()):
            before, jobs = max((chains.get(other, (0, 0)) for other in self.upstream[name]), default=(0, 0))
            chains[name] = before + seconds.get(name[0], 0), jobs + 1
        return max(chains.values(), default=(0, 0))


async def rehearse(connection: Connection, request: Request) -> Rehearsal:
    """Refuses a cycle, a recursion with no end, and an `after=` that raises."""
    try:
        return await _rehearse(connection, request) if request.task.after else Rehearsal()
    except InvalidJob as error:
        raise InvalidJob(f"{error}\nNothing was enqueued.") from None


async def _rehearse(connection: Connection, request: Request) -> Rehearsal:
    found, origin = Rehearsal(), await records.origin(connection, request)
    dated = dating(request.config.window, await nodes.clock(connection), origin.night)
    queued = {(job.task, job.key) for jobs in request.batches(*origin) for job in jobs}
    for jobs in request.batches(*origin):
        to_run: list[Job] = [
            msgspec.structs.replace(job, declared_by=request.task, replace=True)
            for job, (outcome, unfinished) in zip(jobs, await records.foresee(connection, jobs), strict=True)
            if outcome == "replaced" or (unfinished and outcome != "conflicts")
        ]
        for start in range(0, len(to_run), resolving.BATCH):
            graph = Graph(dated)
            graph.add(to_run[start : start + resolving.BATCH])
            added = await expand(connection.fetch, graph, queued=queued)
            await refuse_cycle(connection.fetch, flat := graph.flat())
            queued |= added
            edges = flat.named_edges()
            for job in flat.jobs:
                found.upstream.setdefault(name := (job.task, job.key), edges[name])
                if name in added:
                    found.brought_in[job.task].append(job.size)
    if cycle := find_cycle(found.upstream):
        raise InvalidJob(describe_cycle(cycle))
    named = {name for upstream in found.upstream.values() for name in upstream} - queued
    found.missing = sorted(named - await taken_keys(connection.fetch, named))
    return found
