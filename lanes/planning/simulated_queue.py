"""The simulated queue: which jobs are due, in the supervisor's order, and which are yet to come."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from lanes.planning.workload import Batch, Workload
from lanes.policy.order import OrderKey, order_key


@dataclass(eq=False, slots=True)
class Line:
    """A task's jobs that may start in the same places, and at the same times."""

    task: str
    lane: str
    pinned: str | None
    lock: str | None
    # A heap of those that are due, and their jobs in all.
    piles: list["Pile"] = field(default_factory=list)
    due: int = 0


@dataclass(order=True, slots=True)
class Pile:
    """The due jobs of one batch that have failed equally often."""

    key: OrderKey
    # Retries lead their batch, as the supervisor takes the oldest of like jobs first.
    seniority: int
    failures: int = field(compare=False)
    index: int = field(compare=False)
    batch: Batch = field(compare=False)
    line: Line = field(compare=False)
    count: int = field(default=0, compare=False)


def front_of(lines: Iterable[Line]) -> Pile | None:
    first = None
    for line in lines:
        if line.piles and (first is None or line.piles[0] < first):
            first = line.piles[0]
    return first


class Waiting:
    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._batches = workload.batches
        keys = [_line_key(workload, batch) for batch in self._batches]
        lines = {key: Line(*key) for key in keys}
        self.lines, self._line_of = list(lines.values()), [lines[key] for key in keys]
        self._piles: dict[tuple[int, int], Pile] = {}
        self.due_seconds: defaultdict[str, float] = defaultdict(float)
        self._ended = [0] * len(self._batches)
        self._unended: Counter[str] = Counter()
        self._joins = [index for index, batch in enumerate(self._batches) if batch.after]
        self._followers: defaultdict[int, list[int]] = defaultdict(list)
        for index, batch in enumerate(self._batches):
            if batch.parent is not None:
                self._followers[batch.parent].append(index)
            elif not batch.after and not batch.backfill:
                self._unended[batch.task] += batch.count
        self._release_joins()

    def pile(self, index: int, failures: int) -> Pile:
        if (index, failures) not in self._piles:
            batch = self._batches[index]
            estimate = batch.busy if batch.estimate is None else batch.estimate
            # The worst that arrival order can do is to leave the longest for last.
            key = order_key(
                batch.rank, -estimate if self._workload.in_arrival_order else estimate, None, index
            )
            self._piles[index, failures] = Pile(key, -failures, failures, index, batch, self._line_of[index])
        return self._piles[index, failures]

    def add(self, index: int, jobs: int, failures: int) -> None:
        pile = self.pile(index, failures)
        if jobs and not pile.count:
            heapq.heappush(pile.line.piles, pile)
        self._change(pile, jobs)

    def take(self, pile: Pile, jobs: int) -> None:
        self._change(pile, -jobs)
        if not pile.count:
            heapq.heappop(pile.line.piles)

    def end(self, index: int, jobs: int) -> bool:
        """Brings the follow-ups and the joins that these jobs release. True if there may be any."""
        batch, before = self._batches[index], self._ended[index]
        self._ended[index] += jobs
        for follower in self._followers.get(index, ()):
            count = self._batches[follower].count
            self._release(follower, count * (before + jobs) // batch.count - count * before // batch.count)
        self._unended[batch.task] -= 0 if batch.backfill else jobs
        if last := not self._unended[batch.task]:
            self._release_joins()
        return last or index in self._followers

    def _release_joins(self) -> None:
        for index in list(self._joins):
            if not any(self._unended[task] for task in self._batches[index].after):
                self._joins.remove(index)
                self._release(index, self._batches[index].count)

    def _release(self, index: int, jobs: int) -> None:
        batch = self._batches[index]
        self._unended[batch.task] += 0 if batch.backfill else jobs
        self.add(index, jobs, 0)

    def _change(self, pile: Pile, jobs: int) -> None:
        pile.count += jobs
        pile.line.due += jobs
        self.due_seconds[pile.line.lane] += jobs * pile.batch.busy


def _line_key(workload: Workload, batch: Batch) -> tuple[str, str, str | None, str | None]:
    """A what-if may have taken away the node that a job was sent to. Any node then runs it."""
    lane = workload.tasks[batch.task].lane
    there = any(site.name == batch.pinned and site.runs(batch.task, lane) for site in workload.sites)
    return batch.task, lane, batch.pinned if there else None, batch.lock
