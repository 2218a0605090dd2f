"""What every kind of lane does with the jobs that it has claimed."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from time import monotonic

from lanes.config.file import LaneConfig
from lanes.db.link import Link
from lanes.execution.back_pressure import BackPressure, Writer
from lanes.execution.budget.admission import Admission
from lanes.execution.budget.allocator import Allocator
from lanes.execution.kept_places import KeptPlaces
from lanes.execution.learning import Learner
from lanes.execution.locks import Locks
from lanes.execution.node import Node
from lanes.execution.permits import Permits
from lanes.execution.quarantine import Quarantine
from lanes.execution.snoozes import Snoozes
from lanes.execution.start_checks import StartChecks
from lanes.execution.steps import Steps
from lanes.host.flag import Flag
from lanes.model.outcome import UNSTARTED, Outcome
from lanes.partners.registry import Partners
from lanes.policy.budget import LaneBudget
from lanes.policy.lending import Demand
from lanes.policy.order import AHEAD_SECONDS, Load, OrderKey, passing_bound
from lanes.queue.claimed_job import ClaimedJob
from lanes.queue.finished_attempt import FinishedAttempt, finish_attempt

# A job that was taken for tiny and has run this long has nothing queued behind it any more.
STUCK_SECONDS = 0.25
# A claimed job that has not started by now goes back, for any node to take.
STALE_SECONDS = 2.0


@dataclass(eq=False, repr=False)
class Lane(ABC):
    config: LaneConfig
    node: Node
    writer: Writer
    learner: Learner
    partners: Partners
    marks: Link
    allocator: Allocator
    quarantine: Quarantine

    def __post_init__(self) -> None:
        self.name = self.config.name
        self.tasks = {name: task for name, task in self.node.app.tasks.items() if task.lane == self.name}
        # How many jobs it may run at once, and how many it could if it had them.
        self.size = self.offer = 0
        # Every job from its claim to its commit.
        self.held: set[ClaimedJob] = set()
        # Those that have not ended, each with what it counts for in `load`.
        self.unfinished: dict[ClaimedJob, float | None] = {}
        self.load = Load()
        # None of its tiny jobs comes after this in the order.
        self._last_ahead: OrderKey | None = None
        # Those that have no place yet.
        self.buffer: deque[ClaimedJob] = deque()
        # Those that the node is ending from outside, each with the outcome that it is to have.
        self.stopped_as: dict[ClaimedJob, Outcome] = {}
        self.room_changed, self.work_arrived = Flag(), Flag()
        self.kept_places = KeptPlaces(self.room_changed)
        self.back_pressure = BackPressure(self.writer.sessions)
        self.locks = Locks(self.node, self.name, self.tasks)
        self.permits = Permits(self.partners, self.tasks)
        self.start_checks = StartChecks(self.quarantine, self.permits, self.marks)
        self.snoozes = Snoozes(self.locks, self.permits, self.node.config.window)
        self.steps = Steps(self)
        self.admission = Admission(self)
        self.allocator.lanes.append(self)
        self.quarantine.lanes.append(self)

    @property
    def places(self) -> int:
        """How many jobs it can claim places for just now."""
        return 0 if self.quarantine.isolated or self.admission.short_of_memory else self.open_places

    @property
    @abstractmethod
    def open_places(self) -> int: ...

    @abstractmethod
    def demand(self) -> Demand: ...

    @abstractmethod
    def grant(self, workers: int, offer: int) -> None:
        """Takes on a new size. Jobs that run beyond it go on to their end."""

    @abstractmethod
    def dispatch(self) -> None:
        """Starts what it can from the buffer."""

    @abstractmethod
    def recall(self) -> None:
        """Afterwards, every unfinished job has either started or is in the buffer."""

    @abstractmethod
    def abort(self, job: ClaimedJob, at_once: bool) -> None:
        """Ends a started job, which is then finished as its `stopped_as`. Unless `at_once`, it may clean up first."""

    @abstractmethod
    def ask_to_stop(self, job: ClaimedJob) -> None:
        """Tells a job whether it is among `steps.stopping`."""

    @abstractmethod
    def set_pace(self, job: ClaimedJob) -> None:
        """Holds a job back or lets it go on, as `steps.is_behind` says."""

    @abstractmethod
    def running_times(self, now: float) -> list[tuple[ClaimedJob, float]]:
        """The seconds that count toward each running job's timeout."""

    @abstractmethod
    def check_running(self, now: float) -> None:
        """Called many times a second while the lane has work."""

    @property
    def plan(self) -> LaneBudget:
        return self.allocator.budget.lanes[self.name]

    def longest_running(self, but: ClaimedJob | None = None) -> float:
        """The seconds since the oldest of its unfinished jobs was claimed."""
        now = monotonic()
        return now - min((job.claimed_at for job in self.unfinished if job is not but), default=now)

    def caps(self) -> dict[str, int]:
        """How many more jobs of some tasks to claim. Those that would only wait are left in the queue."""
        caps = self.permits.caps()
        if self.quarantine.on_trial:
            # A death that a suspect brings about would leave them uncertain.
            caps |= {name: 0 for name, task in self.tasks.items() if task.rules.at_most_once}
        if self.locks.tasks and not self.locks.in_force:
            caps |= dict.fromkeys(self.locks.tasks, 0)
        return caps

    def is_passed_by(self, key: OrderKey) -> bool:
        """Whether such a job would start before some that were claimed ahead."""
        return bool(self.load.tiny and self._last_ahead and passing_bound(key) < self._last_ahead)

    def load_before(self, key: OrderKey) -> Load:
        """What such a job would have to wait for."""
        bound = passing_bound(key)
        tiny = [cost for job, cost in self.unfinished.items() if cost and job.order <= bound]
        return Load(self.load.long, len(tiny), sum(tiny))

    def accept(self, jobs: list[ClaimedJob]) -> None:
        """They come in order."""
        if not self.buffer:
            self.admission.lacking = 0
        was_busy, passing = bool(self.unfinished), False
        if jobs and self.is_passed_by(jobs[0].order):
            self._last_ahead = max(job.order for job, cost in self.unfinished.items() if cost)
            passing = self.is_passed_by(jobs[0].order)
        if last := next((job.order for job in reversed(jobs) if job.cost), None):
            self._last_ahead = max(last, self._last_ahead) if self.load.tiny and self._last_ahead else last
        self._hold(jobs)
        self.buffer.extend(jobs)
        if passing:
            self.recall()
            self.buffer = deque(sorted(self.buffer, key=attrgetter("order")))
        if self.node.stopping:
            self.give_back_unstarted()
        else:
            self.dispatch()
        # Last, so that the jobs start before these loops have their turn.
        self.work_arrived.set()
        if not was_busy:
            self.allocator.work_arrived.set()

    def refuse(self, job: ClaimedJob, outcome: Outcome, delay: float | None = None) -> None:
        """Ends a claimed job in place of accepting it. With a `delay`, it is due again after that long."""
        self._hold([job])
        attempt = finish_attempt(job, outcome)
        if delay:
            attempt.next_state = attempt.next_state._replace(delay=delay)
        self.finish([attempt])

    def finish(self, attempts: list[FinishedAttempt]) -> None:
        """Their places are free from here on. The writer has the rest to do."""
        jobs = [attempt.job for attempt in attempts]
        self._count(jobs, list(map(self.unfinished.pop, jobs)), -1)
        for job in jobs if self.stopped_as else ():
            self.stopped_as.pop(job, None)
        self.kept_places.keep(jobs)
        self._hand_to_writer(self.steps.end(attempts, self._hand_to_writer))

    def _hand_to_writer(self, attempts: list[FinishedAttempt]) -> None:
        self.snoozes.pace(attempts, self.offer)
        self.learner.observe(attempts)
        self.writer.submit(attempts)
        self.back_pressure.count(attempts, 1)
        self.room_changed.set()

    def let_go(self, attempts: list[FinishedAttempt]) -> None:
        """The writer has committed them, or found that their claims were gone."""
        jobs, was_backed_up = [attempt.job for attempt in attempts], self.back_pressure.on
        self.held.difference_update(jobs)
        self.kept_places.free(jobs)
        self.locks.spend(jobs)
        self.snoozes.note_committed(jobs)
        self.back_pressure.count(attempts, -1)
        caught_up = was_backed_up and not self.back_pressure.on
        if caught_up or self.locks.spent or self.snoozes.any_stretched:
            self.room_changed.set()
        if caught_up:
            self.dispatch()

    def give_back(self, jobs: Iterable[ClaimedJob]) -> None:
        if attempts := [finish_attempt(job, UNSTARTED) for job in jobs]:
            self.finish(attempts)

    def give_back_stale(self, now: float) -> None:
        # A job for which memory is being cleared keeps its place, or smaller ones would starve it.
        kept = [self.buffer.popleft()] if self.admission.short_of_memory else []
        oldest = now - STALE_SECONDS
        if stale := [job for job in self.buffer if job.claimed_at < oldest]:
            self.buffer = deque(job for job in self.buffer if job.claimed_at >= oldest)
        self.buffer.extendleft(kept)
        self.give_back(stale)

    def give_back_unstarted(self) -> None:
        self.recall()
        self.give_back(self.buffer)
        self.buffer.clear()

    def interrupt(self, jobs: Iterable[ClaimedJob], reason: str, at_once: bool = False) -> None:
        """Stops jobs through no fault of theirs."""
        self.recall()
        doomed = {job for job in jobs if job in self.unfinished}
        unstarted = doomed.intersection(self.buffer)
        self.buffer = deque(job for job in self.buffer if job not in unstarted)
        self.give_back(unstarted)
        for job in doomed - unstarted:
            self.stop(job, Outcome("interrupted", error=reason), at_once)
        self.dispatch()

    def stop(self, job: ClaimedJob, outcome: Outcome, at_once: bool = False) -> None:
        if job in self.unfinished and job not in self.stopped_as:
            self.stopped_as[job] = outcome
            self.abort(job, at_once)

    def count_as_long(self, job: ClaimedJob) -> None:
        if cost := self.unfinished.get(job):
            self.unfinished[job] = None
            self.load.add(cost, -1)
            self.load.add(None)

    def _hold(self, jobs: list[ClaimedJob]) -> None:
        costs = [job.cost for job in jobs]
        self.held.update(jobs)
        self.unfinished.update(zip(jobs, costs, strict=True))
        self._count(jobs, costs, 1)

    def _count(self, jobs: list[ClaimedJob], costs: list[float | None], sign: int) -> None:
        tiny = list(filter(None, costs))
        self.load.tiny += sign * len(tiny)
        self.load.tiny_seconds += sign * sum(tiny)
        self.load.long += sign * (len(jobs) - len(tiny))
        self.permits.count(jobs, sign)

    def _demand_of(self, running: int, extra: int, calls: int = 0) -> Demand:
        tiny = min(self.load.tiny, math.ceil(self.load.tiny_seconds / (AHEAD_SECONDS / 4)))
        return self.admission.add_to(Demand(running, max(0, self.load.long + tiny + calls - running), extra))
