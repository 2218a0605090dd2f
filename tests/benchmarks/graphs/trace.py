"""A real run of a pipeline, and its finish with no overhead. Nothing here uses lanes.

A trace is a CSV file with a row for each job: `id`, `task`, `seconds` and `parents` (ids, parted by spaces). Parents
come before their children.
"""

import csv
import heapq
from dataclasses import dataclass, replace

CREDIT = (
    "The traces are from WfInstances, by the WfCommons project (github.com/wfcommons/WfInstances,\n"
    "doi:10.5281/zenodo.12510982; Coleman, Casanova, Pottier, Kaushik, Deelman and Ferreira da Silva,\n"
    "Future Generation Computer Systems 128, 2022)."
)


@dataclass(frozen=True)
class Trace:
    """Jobs are numbered from 0, and the tuples run in parallel."""

    name: str
    tasks: tuple[str, ...]
    seconds: tuple[float, ...]
    upstream: tuple[tuple[int, ...], ...]

    def __len__(self):
        return len(self.tasks)

    def scaled(self, factor):
        return replace(self, seconds=tuple(factor * seconds for seconds in self.seconds))

    def longest_path_first(self, places):
        """The finish, if a free place always takes the ready job with the longest path to the end."""
        dependents, paths = [[] for _ in self.tasks], [0.0] * len(self)
        for n in reversed(range(len(self))):
            paths[n] = self.seconds[n] + max((paths[other] for other in dependents[n]), default=0)
            for other in self.upstream[n]:
                dependents[other].append(n)
        missing = list(map(len, self.upstream))
        ready = sorted((-paths[n], n) for n, count in enumerate(missing) if not count)
        running, now = [], 0.0
        while ready or running:
            while ready and len(running) < places:
                _, n = heapq.heappop(ready)
                heapq.heappush(running, (now + self.seconds[n], n))
            now, ended = heapq.heappop(running)
            for n in dependents[ended]:
                missing[n] -= 1
                if not missing[n]:
                    heapq.heappush(ready, (-paths[n], n))
        return now


def read(path):
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    numbers = {row["id"]: n for n, row in enumerate(rows)}
    return Trace(
        path.stem,
        tuple(row["task"] for row in rows),
        tuple(float(row["seconds"]) for row in rows),
        tuple(tuple(numbers[parent] for parent in row["parents"].split()) for row in rows),
    )


def check_order(upstream, starts, ends):
    """By the moments that the jobs themselves noted."""
    for n, others in enumerate(upstream):
        for other in others:
            assert 0 < ends[other] <= starts[n], f"Job {n} began before job {other} had ended."
