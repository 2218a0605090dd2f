"""The answer to "will the queue be empty by the deadline?"."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from typing import Literal, NamedTuple

from lanes.model.units import counted
from lanes.model.window import Window
from lanes.planning.advice import Change, timeout_warnings, weigh_changes
from lanes.planning.arithmetic import ByHand, admit, by_hand
from lanes.planning.forecast import NIGHTS, Forecast, Span, bottleneck, forecast
from lanes.planning.longest_chain import CriticalPath, critical_path
from lanes.planning.sizing import Size, smallest_machine
from lanes.planning.workload import Obstacle, Workload

Verdict = Literal["fits", "tight", "misses", "unknown"]
# A forecast may run to centuries, which a date cannot.
_FARTHEST_SECONDS = 100 * 365 * 86_400


class Frame(NamedTuple):
    """The part of a night that is still to come."""

    night: date
    start: datetime
    deadline: datetime
    fill: float

    @classmethod
    def at(cls, window: Window, now: datetime) -> "Frame":
        night = window.night_of(now)
        return cls(night, max(now, window.opening_of(night)), window.deadline_of(night), window.fill)

    @property
    def seconds(self) -> float:
        return (self.deadline - self.start).total_seconds()

    @property
    def planned_seconds(self) -> float:
        return self.fill * self.seconds

    def after(self, seconds: float) -> datetime:
        return self.start + timedelta(seconds=min(seconds, _FARTHEST_SECONDS))


@dataclass(frozen=True)
class LanePlan:
    jobs: int
    work_seconds: float
    finish_seconds: float
    finish_p95_seconds: float


@dataclass(frozen=True)
class Plan:
    """Seconds count from `starts_at`. With unknown or stuck jobs, the times are those of the others."""

    verdict: Verdict
    finish_seconds: float
    finish_p95_seconds: float
    bottleneck: str | None
    cause: str
    night: date
    starts_at: datetime
    finish_at: datetime
    finish_p95_at: datetime
    deadline: datetime
    seconds_left: float
    planned_seconds: float
    jobs: dict[str, int]
    lanes: dict[str, LanePlan]
    admit: dict[str, int]
    excess: dict[str, int]
    by_hand: ByHand
    unknown: dict[str, int]
    stuck: dict[str, int]
    warnings: list[str]
    notes: list[str]
    critical_path: CriticalPath | None = None
    changes: list[Change] = field(default_factory=list)
    smallest_machine: Size | None = None
    outgrown_on: date | None = None


def make_plan(workload: Workload, frame: Frame, nights: int = NIGHTS) -> Plan:
    workload = replace(workload, stuck=workload.stuck + workload.too_large)
    found, sums = forecast(workload, nights), by_hand(workload)
    name, cause = bottleneck(workload, found)
    if workload.stuck:
        name, cause = workload.stuck[0].bottleneck, describe(workload.stuck[0])
    jobs: Counter[str] = Counter()
    lane_jobs: Counter[str] = Counter()
    for batch in workload.tonight:
        jobs[batch.task] += batch.count
        lane_jobs[workload.tasks[batch.task].lane] += batch.count
    unknown = _counts(workload.unknown)
    admitted = {task: n for task, n in admit(workload, frame.planned_seconds).items() if task not in unknown}
    if path := critical_path(workload):
        for task, share in path.room(frame.planned_seconds).items():
            if task in admitted:
                admitted[task] = min(admitted[task], int(jobs[task] * share + 1e-9))
    obstacles = [f"{describe(obstacle)}." for obstacle in (*workload.unknown, *workload.stuck)]
    return Plan(
        verdict=_verdict(workload, found.finish, frame),
        finish_seconds=found.finish.likely,
        finish_p95_seconds=found.finish.p95,
        bottleneck=name,
        cause=cause,
        night=frame.night,
        starts_at=frame.start,
        finish_at=frame.after(found.finish.likely),
        finish_p95_at=frame.after(found.finish.p95),
        deadline=frame.deadline,
        seconds_left=frame.seconds,
        planned_seconds=frame.planned_seconds,
        jobs=dict(jobs),
        lanes={
            lane: LanePlan(lane_jobs[lane], sums.lanes[lane] * sums.workers[lane], span.likely, span.p95)
            for lane, span in sorted(found.lanes.items(), key=lambda item: -item[1].likely)
        },
        admit=admitted,
        excess={task: jobs[task] - most for task, most in admitted.items() if jobs[task] > most},
        by_hand=sums,
        unknown=unknown,
        stuck=_counts(workload.stuck),
        warnings=obstacles + timeout_warnings(workload, sums, frame.planned_seconds),
        notes=list(workload.notes),
        critical_path=path,
    )


def with_advice(plan: Plan, workload: Workload, sizes: Iterable[tuple[float, int]]) -> Plan:
    """Adds what takes further simulations: the changes that would help, and the smallest machine."""
    if not plan.lanes:
        return plan
    lanes = {name: Span(lane.finish_seconds, lane.finish_p95_seconds) for name, lane in plan.lanes.items()}
    found = Forecast(Span(plan.finish_seconds, plan.finish_p95_seconds), lanes, frozenset())
    smallest = None if plan.unknown else smallest_machine(workload, plan.planned_seconds, sizes)
    changes = weigh_changes(workload, found, plan.bottleneck, (plan.planned_seconds, plan.seconds_left))
    return replace(plan, changes=changes, smallest_machine=smallest)


def describe(obstacle: Obstacle) -> str:
    return f"{counted(obstacle.jobs, 'job')} of {obstacle.task} {obstacle.reason}"


def _verdict(workload: Workload, finish: Span, frame: Frame) -> Verdict:
    if workload.unknown:
        return "unknown"
    if workload.stuck or finish.likely > frame.seconds:
        return "misses"
    return "fits" if finish.likely <= frame.planned_seconds else "tight"


def _counts(obstacles: Iterable[Obstacle]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for obstacle in obstacles:
        counts[obstacle.task] += obstacle.jobs
    return dict(counts)
