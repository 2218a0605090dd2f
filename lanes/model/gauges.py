"""What a node tells the dashboard of itself."""

from typing import Literal, TypeAlias

import msgspec

# The kind of sum, the task or partner, and the outcome or phase.
TotalKey: TypeAlias = tuple[str, str, str]
BreakerState: TypeAlias = Literal["closed", "paused", "open"]


class Use(msgspec.Struct, frozen=True):
    used: float
    budget: float


class LaneGauge(msgspec.Struct, frozen=True):
    """`own` is its size by the budget, and `granted` its size with what it has lent or borrowed."""

    own: int
    granted: int
    running: int
    is_async: bool
    # Why it has no worker, if it should have some.
    fault: str | None = None


class PartnerGauge(msgspec.Struct, frozen=True):
    """The latencies are those of the last few requests."""

    in_use: int
    permits: int
    breaker: BreakerState
    median: float | None
    p95: float | None


class Underway(msgspec.Struct, frozen=True, array_like=True):
    """An attempt has no row of its own until it ends."""

    job_id: int
    claim: int
    worker: int
    seconds: float


class Gauges(msgspec.Struct, frozen=True):
    cores: Use
    memory: Use
    lanes: dict[str, LaneGauge]
    partners: dict[str, PartnerGauge]
    underway: list[Underway]
