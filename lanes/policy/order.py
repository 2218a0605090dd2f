"""Which waiting jobs a lane takes next, and how many.

The database keeps each stream in order, and a lane merges its streams by estimated time.
"""

import heapq
import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from lanes.model.streams import Stream

# A job this short may queue behind another on a busy worker. A claim takes about 2 ms, which a longer one hardly feels.
TINY_SECONDS = 0.1
# How much tiny work a lane holds for each of its places, counting what runs.
AHEAD_SECONDS = 2 * TINY_SECONDS
MOST_AHEAD = 4000
_LEAST_COST = 1e-5
# How long a job's place is kept for its dependents. A commit that takes longer is not worth an idle place.
KEPT_PLACE_SECONDS = 0.1

OrderKey: TypeAlias = tuple[int, float, float, int]


def order_key(
    rank: int, estimate: float, size: float | None, job_id: int, path: float | None = None
) -> OrderKey:
    """Sorts jobs in starting order. `rank` holds urgency, priority and being overdue, the first lowest.

    A job in a graph has a `path`: see critical_path.py. Any other job's path is its own estimate.
    """
    if path is None:
        return rank, -estimate, -(math.inf if size is None else size), job_id
    return rank, -(estimate if estimate == math.inf else path), -path, job_id


def passing_bound(key: OrderKey) -> OrderKey:
    """A job passes those after this bound, though they were claimed first. A smaller lead is not worth the trouble."""
    rank, soonest, largest, job_id = key
    return rank, soonest + TINY_SECONDS, largest + TINY_SECONDS, job_id


class Head(NamedTuple):
    """Neighbours near the front of a stream that differ only in age. `cost` is None unless they are tiny."""

    key: OrderKey
    stream: Stream
    jobs: int
    cost: float | None


def cost_ahead(estimate: float, needs_own_place: bool) -> float | None:
    """What a job takes of the lane's time ahead, or None if it must not be claimed ahead."""
    return None if needs_own_place or estimate > TINY_SECONDS else max(estimate, _LEAST_COST)


@dataclass
class Load:
    """What a lane has claimed and not finished."""

    long: int = 0
    tiny: int = 0
    tiny_seconds: float = 0.0

    def add(self, cost: float | None, jobs: int = 1) -> None:
        if cost is None:
            self.long += jobs
        else:
            self.tiny += jobs
            self.tiny_seconds += cost * jobs

    def free(self, places: int) -> int:
        return max(0, places - self.long - self.tiny)

    def room_for(self, cost: float | None, places: int) -> int:
        if cost is None:
            return self.free(places)
        ahead = int(((places - self.long) * AHEAD_SECONDS - self.tiny_seconds) / cost)
        return max(self.free(places), min(ahead, MOST_AHEAD - self.tiny))

    def runs_low(self, places: int) -> bool:
        """Tiny jobs are topped up by halves, so that each claim is worth its commit."""
        return (
            0 < self.tiny <= MOST_AHEAD / 2 and self.tiny_seconds <= (places - self.long) * AHEAD_SECONDS / 2
        )


def choose(
    heads: Iterable[Sequence[Head]],
    load: Load,
    places: int,
    caps: Mapping[str, int],
    cut_short: Collection[Stream] = (),
) -> Counter[Stream]:
    """How many jobs to claim from the front of each stream.

    `caps` limits some tasks to a number of jobs. The streams in `cut_short` go on past their heads.
    """
    streams = [stream for stream in heads if stream]
    last = {stream[-1].key for stream in streams if stream[-1].stream in cut_short}
    planned = Load(load.long, load.tiny, load.tiny_seconds)
    left = dict(caps)
    chosen: Counter[Stream] = Counter()
    for head in heapq.merge(*streams):
        task = head.stream.task
        wanted = min(head.jobs, left.get(task, head.jobs))
        taken = min(wanted, planned.room_for(head.cost, places))
        planned.add(head.cost, taken)
        chosen[head.stream] += taken
        if task in left:
            left[task] -= taken
        if taken < wanted or (head.key in last and left.get(task, 1)):
            break  # what comes later must not overtake it
    return +chosen
