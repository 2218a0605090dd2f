"""Which routes a lane reads, and where the jobs of a task with a placement go.

There is no router. A node that has a free place, and finds such jobs next in its order, deals the front of
the queue to the nodes that the policy names. It then claims what fell to itself.
"""

import math
from collections.abc import Collection, Sequence
from itertools import takewhile
from time import monotonic

from lanes.model.routes import DEALT, MEASURE, ORDINARY, PINNED, routes_of
from lanes.model.task import AnyTask
from lanes.policy.order import Stream
from lanes.policy.placement import Candidate, has_lapsed, least_loaded, shard_owner
from lanes.policy.ranks import is_urgent
from lanes.runtime.execution.lane import Lane
from lanes.store import routing
from lanes.store.claims import Waiting
from lanes.store.routing import Route, Taker
from lanes.store.types import DirectConnection


class Routing:
    def __init__(self, lane: Lane) -> None:
        self._lane = lane
        self._node = node = lane.node
        mode = node.mode
        only = [MEASURE] if mode.measure else None if mode.backfill is None else routes_of(mode.backfill)
        self.takes_any_route = only is None
        self._placed = {name for name, task in lane.tasks.items() if task.rules.placement != "pull"}
        self.own_route = DEALT + node.name
        self.routes = {task: set(only or self._usual_routes(task)) for task in lane.tasks}
        # By task and route, what was dealt to other nodes, and for how long its front has been seen to stand.
        self._foreign: dict[tuple[str, str], tuple[Route, float]] = {}
        self._looked_at = 0.0

    async def look(self, connection: DirectConnection) -> set[str]:
        """Returns the tasks that may have jobs for this node on a route that it was not reading."""
        found = await routing.routes(connection, list(self._lane.tasks))
        before, now = self._foreign, monotonic()
        routes = {task: self._usual_routes(task) for task in self._lane.tasks}
        self._foreign = {}
        for each in found:
            if each.route.startswith(PINNED) and each.route != PINNED + self._node.name:
                continue
            routes[each.task].add(each.route)
            if each.route.startswith(DEALT) and each.route != self.own_route:
                last, stood = before.get(each[:2], (None, 0.0))
                stands = last and last.first_id == each.first_id
                self._foreign[each[:2]] = each, stood + now - self._looked_at if stands else 0.0
        news = {task for task in routes if routes[task] - self.routes[task]}
        self.routes, self._looked_at = routes, now
        return news

    def open_to_us(self, streams: Collection[Stream]) -> list[Stream]:
        """Leaves out those that still wait for another node."""
        others = [s for s in streams if s.route.startswith(DEALT) and s.route != self.own_route]
        if not others:
            return list(streams)
        own = [stream for stream in streams if stream not in others]
        with_own = {stream.task for stream in own}
        return own + [stream for stream in others if self._has_lapsed(stream, stream.task in with_own)]

    def decides(self, stream: Stream) -> bool:
        """Whether the jobs of this stream go through `sift` before they are claimed."""
        placeable = stream.route == ORDINARY or (
            stream.route.startswith(DEALT) and stream.route != self.own_route
        )
        return placeable and stream.task in self._placed

    async def sift(
        self, connection: DirectConnection, stream: Stream, front: list[Waiting], wanted: int
    ) -> list[Waiting]:
        """Returns the jobs at the front that this node may claim as they stand. If none, it deals them."""
        if urgent := list(takewhile(lambda job: is_urgent(job.rank), front)):
            return urgent
        task = self._lane.tasks[stream.task]
        by_load = task.rules.placement == "least-loaded"
        found = await routing.takers(connection, task.name, list(self._lane.tasks) if by_load else None)
        takers = {taker.name: taker for taker in found if task.lane in taker.load.places}
        if self._node.name not in takers:
            return []
        if stream.route != ORDINARY and stream.route.removeprefix(DEALT) in takers:
            wait = self._node.config.node.placement_wait
            if not (lapsed := list(takewhile(lambda job: job.waited >= wait, front))):
                self._foreign.pop((stream.task, stream.route), None)
            return lapsed
        if len(takers) == 1:
            return front
        if by_load:
            nodes = self._least_loaded(task, front, wanted, takers.values())
        else:
            nodes = [shard_owner(task.shard_of(job.key, job.args), takers) for job in front]
        await routing.deal(connection, task.name, stream.route, front[: len(nodes)], nodes)
        return []

    def _least_loaded(
        self, task: AnyTask, front: Sequence[Waiting], wanted: int, takers: Collection[Taker]
    ) -> list[str]:
        """Deals only as many as can start now, since the loads will have changed before the rest can."""
        nodes, room = [], 0
        for name, load, jobs in takers:
            places = jobs + wanted if name == self._node.name else load.places[task.lane]
            nodes.append(
                Candidate(name, load.cpus, load.free_cpus, load.memory, load.free_memory, places, jobs)
            )
            room += max(0, places - jobs)
        fit, memory = self._node.learner.fit(task), task.rules.memory or self._lane.plan.memory
        seconds = [fit.estimate(job.size) if job.estimate is None else job.estimate for job in front[:room]]
        return least_loaded(nodes, [(each if math.isfinite(each) else 1.0, memory) for each in seconds])

    def _has_lapsed(self, stream: Stream, has_own: bool) -> bool:
        if (seen := self._foreign.get((stream.task, stream.route))) is None:
            return False
        front, stood = seen
        binds = front.owner_serves and stream.task in self._placed and not is_urgent(front.rank)
        return not binds or has_lapsed(front.waited, stood, has_own, self._node.config.node.placement_wait)

    def _usual_routes(self, task: str) -> set[str]:
        return {ORDINARY, self.own_route} if task in self._placed else {ORDINARY}
