"""What the database knows of the queue and of past nights, as plain rows for planning."""

import math
from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal, NamedTuple

from lanes.policy.footprints import Footprint

# How an attempt ended: `retried` and `retried-again` are a job's first and later charged failures.
Ended = Literal["done", "retried", "retried-again", "snoozed", "other"]
HabitKind = Literal["requests", "follow-up", "sized-follow-up", "join", "offload"]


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
    are the parent's band and the children's sizes.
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
    # For a join, the tasks of the parts that it waits for, and whether one of them has ended badly.
    after: list[str] | None = None
    blocked: bool = False
    # The one node that may run them, and the lock that they are in line for.
    pinned: str | None = None
    lock: str | None = None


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
