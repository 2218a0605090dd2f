"""What the database knows of the queue and of past nights, as plain rows for planning."""

import math
import struct
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Literal, NamedTuple

from lanes.policy.footprints import Footprint

# How an attempt ended: `retried` and `retried-again` are a job's first and later charged failures.
Ended = Literal["done", "retried", "retried-again", "snoozed", "other"]
HabitKind = Literal[
    "requests", "follow-up", "sized-follow-up", "join", "offload", "after", "after-each", "depth"
]

# A graph of up to this many jobs is simulated job by job.
ONE_BY_ONE = 2_500
# A job's id, priority, size and estimate, with -1 for none.
JOB = struct.Struct("!qidd")
# The ids of a dependent and of its upstream job, and whether the edge is waived.
EDGE = struct.Struct("!qq?")


def bucket_of(seconds: float) -> int:
    """Four to each doubling."""
    return math.floor(4 * math.log2(max(seconds, 1e-4)))


def top_of(bucket: int) -> float:
    return float(2 ** ((bucket + 1) / 4))


class Timing(NamedTuple):
    """Sums over one night's attempts of like size (`band`) and like duration (`bucket`)."""

    task: str
    night: date
    setup: str
    backfill: bool
    ended: Ended
    band: int
    bucket: int
    attempts: float
    size: float
    compute: float
    wait: float
    write: float
    delay: float
    longest: float


class Habit(NamedTuple):
    """What a task was seen to do. `name` is a partner or a task.

    For requests, `band` is the bucket of the reply's time and `amount` those times. For follow-ups, they
    are the parent's band and the children's sizes. For the edges among follow-ups, see returned_graphs.py.
    """

    task: str
    night: date
    kind: HabitKind
    name: str
    band: int
    times: float
    amount: float


class Sample(NamedTuple):
    size: float | None
    compute: float
    wait: float


class NightTotal(NamedTuple):
    """Of a task's attempts, without backfills."""

    task: str
    night: date
    compute: float
    wait: float


class AttemptSample(NamedTuple):
    """An attempt of the recent past. `start` is in seconds from now, and so negative."""

    task: str
    node: str
    worker: int | None
    start: float
    queued: float
    elapsed: float
    compute: float
    stalled: float
    # From its end to its commit, apart from its own writes. Only a job that waited for others has it.
    commit: float | None = None


class Queued(NamedTuple):
    """Like jobs that have not ended. Sizes and estimates are means."""

    task: str
    jobs: int
    rank: int = 0
    backfill: bool = False
    size: float | None = None
    estimate: float | None = None
    largest: float | None = None
    # Seconds from now.
    due: float = 0.0
    failures: int = 0
    node: str | None = None
    running_for: float = 0.0
    # Seconds from now to a deadline of their own, or of what waits for them.
    needed_by: float | None = None
    # The one node that may run them, and the lock that they are in line for.
    pinned: str | None = None
    lock: str | None = None
    # They go on from a checkpoint, and `estimate` is the work from there.
    resumes: bool = False
    # For a running job: the seconds to its end, at the speed that it reports.
    left: float | None = None


class Members(NamedTuple):
    """Jobs of graphs that differ only in what `packed` has for each: see JOB."""

    like: Queued
    packed: bytes
    urgent: bool = False
    overdue: int = 0
    allow_failed: bool = False
    at_latest: float | None = None
    # They are delayed to a later night.
    later: bool = False


class QueuedGraph(NamedTuple):
    members: list[Members]
    # Those that are not met: see EDGE.
    edges: bytes
    # By id, if the jobs are few.
    keys: dict[int, str]


@dataclass(frozen=True)
class Snapshot:
    now: datetime
    queued: list[Queued]
    paused: list[tuple[str, str]]
    # As JSON, for each live node.
    setups: list[str]
    timings: list[Timing]
    habits: list[Habit]
    recent: dict[str, list[Sample]]
    samples: list[AttemptSample]
    # Samples that started before this have neighbours that were not read.
    samples_from: float
    footprints: dict[str, dict[int, Footprint]]
    nights: list[NightTotal]
    # For the node that made the last forecast: when it began and ended, in seconds from now.
    forecasting: dict[str, tuple[float, float]]
    # Its jobs are not among `queued`.
    graph: QueuedGraph | None = None
    # For each task, the jobs to which no node has applied its `after=` or `deadline=`.
    unresolved: dict[str, int] = field(default_factory=dict)

    @property
    def rows(self) -> list[Queued]:
        """Those of `queued`, and tonight's of `graph` without their sizes."""
        return self.queued + [
            kind.like for kind in (self.graph.members if self.graph else ()) if not kind.later
        ]
