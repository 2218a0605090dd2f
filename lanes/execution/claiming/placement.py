"""Which streams a node may take, and where the jobs of a task with a placement go.

There is no router. A node that has a free place, and finds such jobs next in its order, assigns the front of
the queue to the nodes that the policy names. It then claims what fell to itself.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import takewhile
from time import monotonic
from typing import NamedTuple

from lanes.db.types import DirectConnection
from lanes.execution.lane import Lane
from lanes.model.streams import Stream
from lanes.model.task import AnyTask
from lanes.policy.placement import Candidate, has_lapsed, least_loaded, shard_owner
from lanes.queue import placement
from lanes.queue.claims import Found, Waiting
from lanes.queue.placement import Taker


class _Foreign(NamedTuple):
    """The front of a stream that was assigned to another node."""

    first: Found
    seen_at: float
    # Since when the same job has been first.
    stands_since: float
    owner_serves: bool


class Placement:
    def __init__(self, lane: Lane) -> None:
        self._lane = lane
        self._node = lane.node
        self._placed = {name for name, task in lane.tasks.items() if task.rules.placement != "pull"}
        self._foreign: dict[Stream, _Foreign] = {}

    def may_take(self, stream: Stream) -> bool:
        mode = self._node.mode
        wanted = stream.sampled if mode.measure else mode.backfill in (None, stream.backfill)
        return wanted and not (stream.pinned and stream.node != self._node.name)

    async def ours(
        self, connection: DirectConnection, tasks: Collection[str], found: Mapping[Stream, Found]
    ) -> dict[Stream, Found]:
        """Of all the streams of these tasks, those that this node may take, now or after a wait."""
        found = {stream: first for stream, first in found.items() if self.may_take(stream)}
        before, now = self._foreign, monotonic()
        self._foreign = {stream: seen for stream, seen in before.items() if stream.task not in tasks}
        if foreign := [stream for stream in found if self._is_foreign(stream)]:
            served = await placement.tasks_served(connection)
            for stream in foreign:
                last = before.get(stream)
                since = last.stands_since if last and last.first.cursor == found[stream].cursor else now
                serves = stream.task in served.get(stream.node or "", ())
                self._foreign[stream] = _Foreign(found[stream], now, since, serves)
        return found

    def without_other_nodes(self, streams: list[Stream]) -> list[Stream]:
        """Leaves out those that still wait for another node."""
        if not (others := [stream for stream in streams if stream.node and self._is_foreign(stream)]):
            return streams
        own = [stream for stream in streams if stream not in others]
        with_own = {stream.task for stream in own}
        return own + [stream for stream in others if self._has_lapsed(stream, stream.task in with_own)]

    def decides(self, stream: Stream) -> bool:
        """Whether the jobs of this stream go through `sift` before they are claimed."""
        exempt = (
            stream.urgent or stream.sampled or stream.backfill is not None or stream.node == self._node.name
        )
        return stream.task in self._placed and not exempt

    async def sift(
        self, connection: DirectConnection, stream: Stream, front: list[Waiting], wanted: int
    ) -> list[Waiting]:
        """Returns the jobs at the front that this node may claim as they stand. If none, it assigns them."""
        task = self._lane.tasks[stream.task]
        by_load = task.rules.placement == "least-loaded"
        found = await placement.takers(connection, task.name, list(self._lane.tasks) if by_load else None)
        takers = {taker.name: taker for taker in found if task.lane in taker.load.places}
        if self._node.name not in takers:
            return []
        if stream.node in takers:
            wait = self._node.config.node.placement_wait
            if not (lapsed := list(takewhile(lambda job: job.waited >= wait, front))):
                self._foreign.pop(stream, None)
            return lapsed
        if len(takers) == 1:
            return front
        if by_load:
            nodes = self._least_loaded(task, front, wanted, takers.values())
        else:
            nodes = [shard_owner(task.shard_of(job.key, job.args), takers) for job in front]
        await placement.assign(connection, stream, front[: len(nodes)], nodes)
        return []

    def _least_loaded(
        self, task: AnyTask, front: Sequence[Waiting], wanted: int, takers: Collection[Taker]
    ) -> list[str]:
        """Assigns only as many as can start now, since the loads will have changed before the rest can."""
        nodes, room = [], 0
        for name, load, jobs in takers:
            places = jobs + wanted if name == self._node.name else load.places[task.lane]
            nodes.append(
                Candidate(name, load.cpus, load.free_cpus, load.memory, load.free_memory, places, jobs)
            )
            room += max(0, places - jobs)
        fit, memory = self._lane.learner.fit(task), task.rules.memory or self._lane.plan.memory
        seconds = [fit.estimate(job.size) if job.estimate is None else job.estimate for job in front[:room]]
        return least_loaded(nodes, [(each if math.isfinite(each) else 1.0, memory) for each in seconds])

    def _is_foreign(self, stream: Stream) -> bool:
        return stream.node not in (None, self._node.name)

    def _has_lapsed(self, stream: Stream, has_own: bool) -> bool:
        if (seen := self._foreign.get(stream)) is None:
            return False
        stood, wait = seen.seen_at - seen.stands_since, self._node.config.node.placement_wait
        return not (seen.owner_serves and self.decides(stream)) or has_lapsed(
            seen.first.waited, stood, has_own, wait
        )
