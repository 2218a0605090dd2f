"""What every kind of lane does with the jobs that it has claimed."""

import asyncio
import math
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Iterable
from contextlib import AsyncExitStack
from time import monotonic

from lanes.config.file import LaneConfig
from lanes.execution.budget.admission import Admission
from lanes.execution.budget.allocator import Allocator
from lanes.execution.quarantine import Quarantine
from lanes.execution.run import UNSTARTED, Run
from lanes.execution.snoozes import Snoozes
from lanes.execution.verdicts import conclude
from lanes.host.flag import Flag
from lanes.model.context import Context
from lanes.model.job import State
from lanes.model.meter import Meter
from lanes.model.outcome import Outcome
from lanes.model.units import format_seconds
from lanes.node.node import Node
from lanes.policy.budget import LaneBudget
from lanes.policy.footprints import Need
from lanes.policy.lending import Demand
from lanes.policy.order import AHEAD_SECONDS, Load
from lanes.policy.ranks import is_urgent
from lanes.queue import claims

TICK_SECONDS = 0.05
# A job that was taken for tiny and has run this long has nothing queued behind it any more.
STUCK_SECONDS = 0.25
# A claimed job that has not started by now goes back, for any node to take.
STALE_SECONDS = 2.0

# Past any of these, a lane starts nothing until the writer has caught up.
_UNWRITTEN_JOBS = 5000
_UNWRITTEN_BYTES = 32 * 2**20
_UNWRITTEN_SECONDS = 2.0


class Lane(ABC):
    def __init__(self, config: LaneConfig, node: Node, allocator: Allocator, quarantine: Quarantine) -> None:
        self.name = config.name
        self.config = config
        self.node = node
        self.allocator = allocator
        self.quarantine = quarantine
        self.snoozes = Snoozes()
        # How many jobs it could run at once, if it had them.
        self.offer = 0
        self.admission = Admission(self.name, allocator, node.learner.footprints)
        self.tasks = {name: task for name, task in node.app.tasks.items() if task.lane == config.name}
        self.load = Load()
        # Every run from its claim to its commit, and those of them that have no place yet.
        self.held: set[Run] = set()
        self.buffer: deque[Run] = deque()
        self.partner_jobs: Counter[str] = Counter()
        # The held runs that have a lock, and the locks that are to be released, each with its claim.
        self.locked: set[Run] = set()
        self.spent_locks: set[tuple[str, int]] = set()
        self._awaiting_permit: dict[Run, tuple[str, float]] = {}
        self.room_changed = Flag()
        self.backed_up = False
        self._unwritten = self._unwritten_bytes = 0
        self._unwritten_seconds = 0.0
        self._busy = Flag()
        allocator.tenants.append(self)
        quarantine.lanes.append(self)

    @property
    def places(self) -> int:
        """How many jobs it can run at once just now."""
        return 0 if self.quarantine.isolated or self.short_of_memory else self.open_places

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
        """Brings every run that has not started back to the buffer."""

    @abstractmethod
    def abort(self, run: Run) -> None:
        """Ends a started run, which is then finished as its `stopped_as`."""

    @abstractmethod
    def check_running(self, now: float) -> None:
        """Called many times a second while the lane has work."""

    @property
    def plan(self) -> LaneBudget:
        return self.allocator.budget.lanes[self.name]

    @property
    def short_of_memory(self) -> bool:
        return bool(self.admission.lacking and self.buffer)

    @property
    def unfinished(self) -> int:
        return self.load.long + self.load.tiny

    @property
    def busy(self) -> bool:
        return self.unfinished > 0

    def longest_running(self, but: Run | None = None) -> float:
        """The seconds since the oldest of its unfinished jobs was claimed."""
        now = monotonic()
        return now - min(
            (run.claimed_at for run in self.held if not run.ended and run is not but), default=now
        )

    async def serve(self) -> None:
        while True:
            while self.busy:
                due = monotonic() + TICK_SECONDS
                await asyncio.sleep(TICK_SECONDS)
                # After a stall, ends that happened in time are still unread. Let them in first.
                if monotonic() - due > STUCK_SECONDS:
                    await asyncio.sleep(0.005)
                self.check_running(monotonic())
                self._check_exclusive(monotonic())
            await self._busy.wait()

    def caps(self) -> dict[str, int]:
        """How many more jobs of some tasks to claim. Those that would only wait are left in the queue."""
        caps = {
            name: max(0, self._permits_of(partner) - self.partner_jobs[partner])
            for name, task in self.tasks.items()
            if (partner := task.rules.partner)
        }
        if self.quarantine.on_trial:
            # A death that a suspect brings about would leave them uncertain.
            caps |= {name: 0 for name, task in self.tasks.items() if task.rules.at_most_once}
        return caps | dict.fromkeys(self.node.partners.held_tasks(), 0)

    def load_before_urgent(self) -> Load:
        """What an urgent job would have to wait for. It passes the others that were claimed ahead."""
        load = Load(self.load.long)
        for run in self.held:
            if run.cost is not None and not run.ended and is_urgent(run.order[0]):
                load.add(run.cost)
        return load

    def accept(self, runs: list[Run]) -> None:
        if not self.buffer:
            self.admission.lacking = 0
        was_busy = self.busy
        self.held.update(runs)
        self._count(runs, 1)
        self.buffer.extend(runs)
        if runs and is_urgent(runs[0].order[0]) and self.load_before_urgent().tiny < self.load.tiny:
            self.recall()
            self.buffer = deque(sorted(self.buffer, key=lambda run: not is_urgent(run.order[0])))
        if self.node.stopping:
            self.give_back_unstarted()
        else:
            self.dispatch()
        # Last, so that the jobs start before these loops have their turn.
        self._busy.set()
        if not was_busy:
            self.allocator.work_arrived.set()

    def refuse(self, run: Run, outcome: Outcome) -> None:
        """Ends a claimed run in place of accepting it."""
        self.held.add(run)
        self._count([run], 1)
        self.finish(run, outcome)

    def put_off(self, run: Run, seconds: float | None) -> None:
        """Gives a claimed run back in place of accepting it, to be due again after this long."""
        self.held.add(run)
        self._count([run], 1)
        conclude(run, UNSTARTED)
        run.verdict = run.verdict._replace(delay=seconds)
        self.pass_on([run])

    def finish(self, run: Run, outcome: Outcome) -> None:
        conclude(run, outcome)
        self.pass_on([run])

    def pass_on(self, concluded: list[Run]) -> None:
        """Their places are free from here on. The writer has the rest to do."""
        self._count(concluded, -1)
        for run in concluded:
            if run.outcome.kind == "snooze" and run.verdict.state == "waiting":
                self.snoozes.pace(run, self._places_held_by(run))
        self.node.learner.observe(concluded)
        self.node.writer.submit(concluded)
        self._count_unwritten(concluded, 1)
        self.backed_up = self._writer_is_behind()
        self.room_changed.set()

    def settled(self, runs: list[Run]) -> None:
        self.held.difference_update(runs)
        for run in runs:
            if run.lock:
                self.locked.remove(run)
                self.spent_locks.add((run.lock, run.claim))
                self.room_changed.set()
        self._count_unwritten(runs, -1)
        if self.snoozes.any_stretched:
            self.room_changed.set()
        if self.backed_up and not self._writer_is_behind():
            self.backed_up = False
            self.room_changed.set()
            self.dispatch()

    def could_take_again(self, run: Run) -> bool:
        """Whether its attempt has committed, and no other job here has its lock or the last of its permits."""
        if run in self.held or (run.lock and any(other.lock == run.lock for other in self.locked)):
            return False
        partner = run.task.rules.partner
        return not partner or self.partner_jobs[partner] < max(1, self._permits_of(partner))

    def give_back_stale(self, now: float) -> None:
        # A job for which memory is being cleared keeps its place, or smaller ones would starve it.
        kept = [self.buffer.popleft()] if self.short_of_memory else []
        while self.buffer and now - self.buffer[0].claimed_at > STALE_SECONDS:
            self.finish(self.buffer.popleft(), UNSTARTED)
        self.buffer.extendleft(kept)

    def give_back_unstarted(self) -> None:
        self.recall()
        while self.buffer:
            self.finish(self.buffer.popleft(), UNSTARTED)

    def interrupt(self, runs: Iterable[Run], reason: str) -> None:
        """Stops runs through no fault of theirs."""
        self.recall()
        doomed = {run for run in runs if not run.ended}
        unstarted = doomed.intersection(self.buffer)
        self.buffer = deque(run for run in self.buffer if run not in unstarted)
        for run in unstarted:
            self.finish(run, UNSTARTED)
        for run in doomed - unstarted:
            self._stop(run, Outcome("interrupted", error=reason))
        self.dispatch()

    def needs_clearing(self, run: Run) -> bool:
        rules = run.task.rules
        return bool(rules.partner or rules.at_most_once or run is self.quarantine.isolated)

    async def clear_for_start(
        self, run: Run, context: Context, meter: Meter, permits: AsyncExitStack
    ) -> bool:
        """Takes the task's permit, and commits the start where that is needed. False if it must not start."""
        rules, alone = run.task.rules, run is self.quarantine.isolated
        if alone:
            with meter.queuing():
                if not await self.quarantine.wait_until_alone(run):
                    return False
        if rules.partner:
            self._awaiting_permit[run] = rules.partner, monotonic()
            try:
                await permits.enter_async_context(self.node.partners.permit(rules.partner, context, meter))
            finally:
                self._awaiting_permit.pop(run, None)
        if rules.at_most_once or alone:
            spent: State = "failed" if run.failures + 1 >= rules.attempts else "waiting"
            if_cut_off: State = "uncertain" if rules.at_most_once else spent
            with meter.queuing():
                if not await self.node.marks.retry(claims.mark_start, run.id, run.claim, if_cut_off):
                    return False
            run.proves_guilt = alone
        return True

    def _places_held_by(self, run: Run) -> dict[str, int]:
        places = {"lane": self.offer}
        if run.lock:
            places[f"lock {run.lock}"] = 1
        if partner := run.task.rules.partner:
            places[f"partner {partner}"] = self._permits_of(partner)
        return places

    def _permits_of(self, partner: str) -> int:
        return self.node.partners.gates[partner].worth_claiming()

    def _count(self, runs: list[Run], sign: int) -> None:
        tiny = [run.cost for run in runs if run.cost]
        self.load.tiny += sign * len(tiny)
        self.load.tiny_seconds += sign * sum(tiny)
        if len(tiny) < len(runs):
            self.load.long += sign * (len(runs) - len(tiny))
            for run in runs:
                if partner := run.task.rules.partner:
                    self.partner_jobs[partner] += sign

    def _count_unwritten(self, runs: list[Run], sign: int) -> None:
        self._unwritten += sign * len(runs)
        self._unwritten_bytes += sign * sum([run.write_bytes for run in runs])
        self._unwritten_seconds += sign * sum([run.write_estimate for run in runs])

    def _has_memory_for(self, need: Need) -> bool:
        was_short, admitted = self.short_of_memory, self.admission.admits(need)
        if was_short and admitted:
            self.room_changed.set()
        return admitted

    def _demand_of(self, running: int, extra: int, calls: int = 0) -> Demand:
        if not self.buffer:
            self.admission.lacking = 0
        tiny = min(self.load.tiny, math.ceil(self.load.tiny_seconds / (AHEAD_SECONDS / 4)))
        return self.admission.add_to(Demand(running, max(0, self.load.long + tiny + calls - running), extra))

    def _watch(self, run: Run, running_for: float) -> None:
        if run.cost is not None and running_for > STUCK_SECONDS:
            self.load.add(run.cost, -1)
            run.cost = None
            self.load.add(None)
        if running_for > (timeout := run.task.rules.timeout):
            self._stop(
                run, Outcome("timeout", error=f"It ran past its timeout of {format_seconds(timeout)}.")
            )

    def _check_exclusive(self, now: float) -> None:
        """Gives up the locks and permits that may soon be another node's, and long waits for other nodes'."""
        if now > self.node.lease_sure_until and (self.locked or self.partner_jobs.total()):
            holders = [run for run in self.held if run.lock or run.task.rules.partner]
            if running := [run for run in holders if not run.ended and run.stopped_as is None]:
                self.interrupt(running, "Its node lost the database, and could not keep its lock or permit.")
        for run, (partner, since) in list(self._awaiting_permit.items()):
            if now - since > STALE_SECONDS and self.node.partners.gates[partner].stand_back():
                del self._awaiting_permit[run]
                self.interrupt([run], "Other nodes hold the partner's permits.")

    def _stop(self, run: Run, outcome: Outcome) -> None:
        if run.stopped_as is None:
            run.stopped_as = outcome
            self.abort(run)

    def _writer_is_behind(self) -> bool:
        return (
            self._unwritten > _UNWRITTEN_JOBS
            or self._unwritten_bytes > _UNWRITTEN_BYTES
            or self._unwritten_seconds > _UNWRITTEN_SECONDS * self.node.writer.sessions
        )
