"""What a lane knows of the front of each stream, so that a claim seldom has to look first.

Other nodes claim from the same streams, so the counts may be too high. That costs at most a claim that comes back
short. Each poll compares them with the database.
"""

from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from lanes.db.types import Connection
from lanes.execution.claiming.job_reader import weigh
from lanes.execution.lane import Lane
from lanes.model.streams import Cursor, Stream
from lanes.policy.estimates import UNKNOWN, Fit
from lanes.policy.order import MOST_AHEAD, Head, order_key
from lanes.queue import claims
from lanes.queue.claims import Alike, Found, Want

_READ_AHEAD = 64
_AFTER_ALL_IDS = 2**63


@dataclass
class _Known:
    groups: deque[Alike] = field(default_factory=deque)
    jobs: int = 0
    # Where the jobs after those of `groups` begin, or None if there were none.
    rest: Cursor | None = None
    last_taken: int = 0
    # The groups as the order sees them, and the fit that they were worked out by.
    heads: list[Head] = field(default_factory=list)
    fit: Fit | None = None

    def add(self, groups: list[Alike]) -> None:
        self.groups += groups
        self.jobs += sum(group.jobs for group in groups)
        self.fit = None

    @property
    def end(self) -> Cursor:
        return self.groups[-1].rank, self.groups[-1].shortness, self.groups[-1].last_id + 1


class Front:
    def __init__(self, lane: Lane) -> None:
        # The tasks that may have jobs that it does not know of, anywhere in their order.
        self.stale = set(lane.tasks)
        self._lane = lane
        self._known: dict[Stream, _Known] = {}

    @property
    def streams(self) -> Collection[Stream]:
        return self._known.keys()

    def update(self, tasks: Collection[str], found: Mapping[Stream, Found]) -> None:
        """`found` has the first job of every stream of these tasks."""
        for stream in [stream for stream in self._known if stream.task in tasks and stream not in found]:
            del self._known[stream]
        for stream, ((rank, shortness, job_id), _, size, given) in found.items():
            known = self._known.setdefault(stream, _Known())
            first = known.groups[0] if known.groups else None
            if first and first[:2] == (rank, shortness) and first.first_id <= job_id <= first.last_id:
                known.groups[0] = first._replace(first_id=job_id)
            else:
                known = self._known[stream] = _Known(last_taken=known.last_taken)
                known.add([Alike(rank, shortness, job_id, job_id, 1, size, given)])
            known.rest = known.end

    async def read_on(self, connection: Connection, streams: Collection[Stream], places: int) -> None:
        """Reads further in those of which it knows too little to fill the places, and forgets those that are empty."""
        wanted = {}
        for stream in streams:
            known = self._known[stream]
            enough = min(max(places, 4 * known.last_taken, _READ_AHEAD // 2), MOST_AHEAD // 2)
            if known.rest and known.jobs < enough:
                wanted[stream] = known.rest, enough - known.jobs + _READ_AHEAD
        for stream, groups in (await claims.peek(connection, wanted)).items() if wanted else ():
            known = self._known[stream]
            known.add(groups)
            known.rest = known.end if sum(group.jobs for group in groups) == wanted[stream][1] else None
            if not known.groups:
                del self._known[stream]

    def heads(self, stream: Stream) -> list[Head]:
        known, task = self._known[stream], self._lane.tasks[stream.task]
        if (fit := self._lane.learner.fit(task)) is not known.fit:
            known.heads, known.fit = [], fit
            for rank, shortness, first_id, _, jobs, size, given in known.groups:
                estimate, cost = weigh(task, fit, size, given)
                key = order_key(rank, estimate, size, first_id, -shortness if stream.in_graph else None)
                if estimate == UNKNOWN:
                    if not known.heads and not known.last_taken:
                        # One job of each new task goes first, and tells how long the others will take.
                        known.heads.append(Head(key, stream, 1, cost))
                        jobs -= 1
                    key = *key[:3], first_id + _AFTER_ALL_IDS
                known.heads.append(Head(key, stream, jobs, cost))
        return known.heads

    def goes_on(self, stream: Stream) -> bool:
        return self._known[stream].rest is not None

    def cursor(self, stream: Stream) -> Cursor:
        return self._known[stream].groups[0][:3]

    def take(self, stream: Stream, jobs: int) -> Want:
        """Counts its first jobs as gone, and says how to claim them."""
        known, cursor = self._known[stream], self.cursor(stream)
        known.jobs, known.last_taken, known.fit = known.jobs - jobs, jobs, None
        left, last_rank = jobs, cursor[0]
        while left > 0:
            group = known.groups.popleft()
            if (left := left - group.jobs) < 0:
                known.groups.appendleft(group._replace(jobs=-left))
            last_rank = group.rank
        if not known.groups and known.rest is None:
            del self._known[stream]
        return Want(cursor, last_rank, jobs)

    def read_again(self, stream: Stream, cursor: Cursor) -> None:
        """For when a claim from this cursor has shown that the stream is not as it was thought to be."""
        self._known[stream] = _Known(rest=cursor, last_taken=self._known.get(stream, _Known()).last_taken)

    def forget(self, stream: Stream) -> None:
        """Until the next poll, or the next news of its task."""
        self._known.pop(stream, None)
