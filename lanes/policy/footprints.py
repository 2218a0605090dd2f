"""How much memory and CPU a job takes, and what it gets after it has been killed for memory."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeVar

from lanes.policy.budget import Profile
from lanes.policy.estimates import MEMORY, band_of

Worker = TypeVar("Worker")

# With each job that stays below it, a remembered peak fades by this much.
PEAK_FADE = 0.995
_GROWTH = 2


class Footprint(NamedTuple):
    """Of one task's jobs in one band of sizes. Times are means."""

    jobs: float
    compute: float
    seconds: float
    peak: int


class Need(NamedTuple):
    """What a job holds of the budget. If `binding`, it is killed for taking more."""

    memory: int
    binding: bool


def merge(past: Footprint | None, recent: Footprint) -> Footprint:
    if past is None:
        return recent
    weight = min(past.jobs, MEMORY)
    jobs = weight + recent.jobs
    return Footprint(
        jobs,
        (past.compute * weight + recent.compute * recent.jobs) / jobs,
        (past.seconds * weight + recent.seconds * recent.jobs) / jobs,
        max(int(past.peak * PEAK_FADE**recent.jobs), recent.peak),
    )


def learned_peak(bands: Mapping[int, Footprint], size: float | None) -> int:
    """That of the nearest size that is no smaller, else of the largest."""
    if not bands:
        return 0
    return bands[min((band for band in bands if band >= band_of(size)), default=max(bands))].peak


def profile_of(footprints: Iterable[Footprint]) -> Profile:
    """The peak is that of the lane's lightest jobs. The others ask for the rest when they start."""
    footprints = list(footprints)
    seconds = sum(each.jobs * each.seconds for each in footprints)
    compute = sum(each.jobs * each.compute for each in footprints)
    peak = min((each.peak for each in footprints if each.peak), default=None)
    return Profile(compute / seconds if seconds else None, peak)


def need_of(task: int | None, lane: int | None, learned: int, killed_at: int | None, largest: int) -> Need:
    """`task` and `lane` are their `memory` settings. `killed_at` is the most that was too little for the job."""
    memory = max(task or lane or learned, _GROWTH * (killed_at or 0))
    return Need(min(memory, largest), bool(task or lane))


def choose_victim(used: Mapping[Worker, int], needs: Mapping[Worker, int]) -> Worker:
    """When the workers together outgrow the budget: the one that is furthest past what it holds."""
    return max(used, key=lambda worker: used[worker] - needs[worker])
