"""A lane whose jobs are coroutines in the supervisor."""

import asyncio
import contextvars
import errno
import logging
import os
from contextlib import AsyncExitStack, suppress
from sys import getrefcount
from time import monotonic
from weakref import getweakrefcount

from lanes.config.file import LaneConfig
from lanes.execution.budget.allocator import Allocator
from lanes.execution.calling import call_task
from lanes.execution.failures import outcome_of
from lanes.execution.lane import TICK_SECONDS, Lane
from lanes.execution.metering import current_account, metered
from lanes.execution.quarantine import Quarantine
from lanes.execution.run import UNSTARTED, Run
from lanes.execution.services import AttemptServices, Facilities
from lanes.execution.verdicts import conclude
from lanes.host.logs import current_job
from lanes.host.process_state import ProcessState
from lanes.host.usage import INSTANT_SECONDS
from lanes.model.context import Context
from lanes.model.meter import Meter
from lanes.model.outcome import STOPPED, Outcome
from lanes.node.node import Node
from lanes.policy.lending import Demand

log = logging.getLogger("lanes.lane")

# A cancelled job has this long to clean up, and as long again after a second cancellation.
_UNWIND_SECONDS = 2.0
# A broken `ctx.db` connection is not the job's fault, unless it keeps happening to that job. Nor is a lack of
# descriptors, which all async jobs share.
_FREE_OUTAGES = 20
_NO_DESCRIPTORS = os.strerror(errno.EMFILE)
# Jobs that never wait follow each other for this long, over all slots, before the event loop has a turn.
_TURN_SECONDS = 0.004
# An at-most-once job that has begun cannot go back to the queue. So one has this long to find out that its
# partner is down, before the others of its task are claimed.
_LEAD_SECONDS = 1.0


class _Slot:
    __slots__ = ("cancelled_at", "meter", "number", "task")
    task: "asyncio.Task[None]"

    def __init__(self, number: int) -> None:
        self.number = number
        self.meter = Meter()
        self.cancelled_at = 0.0


def _enter(context: Context, meter: Meter) -> None:
    current_job.set(context)
    current_account.set((context, meter))


class AsyncLane(Lane):
    def __init__(
        self,
        config: LaneConfig,
        node: Node,
        allocator: Allocator,
        facilities: Facilities,
        quarantine: Quarantine,
    ) -> None:
        super().__init__(config, node, allocator, quarantine)
        self.slots = 0
        self._weighs_jobs = any(task.rules.memory for task in self.tasks.values())
        self.running: dict[Run, _Slot] = {}
        self._facilities = facilities
        # For each at-most-once task, its first job since the node started or its partner last held it.
        self._leaders: dict[str, Run | None] = {
            name: None for name, task in self.tasks.items() if task.rules.at_most_once
        }
        self._free_numbers: list[int] = []
        # Jobs that follow each other without waiting are passed on together.
        self._concluded: list[Run] = []
        # A job that is unlikely to wait has been started. Its slot has this turn of the event loop to itself.
        self._sprinting = False
        self._loop = asyncio.get_running_loop()
        self._process_state = ProcessState()
        # Each job gets a copy, so that none inherits the variables of the job that it follows.
        self._blank_context = contextvars.copy_context()

    @property
    def open_places(self) -> int:
        return self.offer + self._parked

    @property
    def _parked(self) -> int:
        """Jobs that wait in place for a partner that is down. They leave their slots to other tasks."""
        return self.node.partners.parked(self.tasks)

    def caps(self) -> dict[str, int]:
        caps = super().caps()
        if self._leaders and self.node.partners.gates:
            held = self.node.partners.held_tasks()
            for name, leader in self._leaders.items():
                if leader is None or name in held:
                    self._leaders[name], caps[name] = None, min(caps.get(name, 1), 1)
                elif not leader.ended and monotonic() - leader.claimed_at < _LEAD_SECONDS:
                    caps[name] = 0
        return caps

    def accept(self, runs: list[Run]) -> None:
        for run in runs if self._leaders else ():
            if self._leaders.get(run.task.name, run) is None:
                self._leaders[run.task.name] = run
                self._loop.call_later(_LEAD_SECONDS + TICK_SECONDS, self.room_changed.set)
        super().accept(runs)

    def demand(self) -> Demand:
        each = self.plan.memory
        weighed = self.running if self._weighs_jobs else ()
        extra = sum(max(0, (run.task.rules.memory or 0) - each) for run in weighed)
        return self._demand_of(len(self.running), extra)

    def grant(self, workers: int, offer: int) -> None:
        if (workers, offer) != (self.slots, self.offer):
            self.slots, self.offer = workers, offer
            self.room_changed.set()
            self._loop.call_soon(self.dispatch)

    def dispatch(self) -> None:
        while not self._sprinting and self._may_go_on():
            self._start(run := self.buffer.popleft())
            if run.cost and run.cost < INSTANT_SECONDS:
                self._sprinting = True
                self._loop.call_soon(self._end_sprint)

    def _end_sprint(self) -> None:
        self._sprinting = False
        self.dispatch()

    def _has_room_for(self, run: Run) -> bool:
        if (over := len(self.running) - self.slots) >= 0 and over >= self._parked:
            return False
        return not self._weighs_jobs or self._has_memory_for(self.admission.need_of(run))

    def _start(self, run: Run) -> None:
        run.started_at = monotonic()
        slot = _Slot(self._free_numbers.pop() if self._free_numbers else len(self.running))
        slot.task = asyncio.Task(self._work(run, slot), loop=self._loop, context=self._blank_context.copy())
        self.running[run] = slot

    def recall(self) -> None:
        """It sends no job ahead."""

    def abort(self, run: Run) -> None:
        slot = self.running[run]
        slot.cancelled_at = monotonic()
        # Later, since a task that is cancelled before its first step never runs, not even to report.
        self._loop.call_soon(slot.task.cancel, STOPPED)

    def check_running(self, now: float) -> None:
        for run, slot in list(self.running.items()):
            if not slot.cancelled_at:
                self._watch(run, now - run.started_at - slot.meter.stalled)
            elif now - slot.cancelled_at > 2 * _UNWIND_SECONDS:
                log.error("It ignores cancellation, and is left behind.", extra=run.log_extra())
                self._end(run, run.stopped_as or UNSTARTED)
                self._vacate(slot)
            elif now - slot.cancelled_at > _UNWIND_SECONDS:
                slot.task.cancel()
        self.give_back_stale(now)
        if self.short_of_memory:
            self.dispatch()

    async def _work(self, run: Run, slot: _Slot) -> None:
        """Goes on to the next job if this one never waited, since a new asyncio task costs more than it did."""
        turn_ends = monotonic() + _TURN_SECONDS / (1 if self._sprinting else self.slots or 1)
        task = slot.task
        holders = getrefcount(task) + getweakrefcount(task)
        while True:
            run.started_at, run.worker = monotonic(), slot.number
            meter = slot.meter
            context = run.context(AttemptServices(self._facilities, meter))
            if guarded := self.needs_clearing(run):
                outcome = await self._call_when_cleared(run, context, meter)
            else:
                outcome = await self._call(run, context, meter)
            if run.stopped_as and outcome.kind != "done":
                run.stopped_as.traceback, run.stopped_as.calls = outcome.traceback, outcome.calls
                outcome = run.stopped_as if run.began else UNSTARTED
            if run.ended:
                return  # it was left behind, and its slot is another's
            self._end(run, outcome)
            # No other job may meet a cancellation that is on its way, or code that has kept hold of this task.
            kept = getrefcount(task) + getweakrefcount(task) != holders
            untouched = outcome.kind == "done" and not (
                kept or meter.suspended or run.stopped_as or task.cancelling()
            )
            if guarded or not untouched or run.started_at > turn_ends or not self._may_go_on():
                self._vacate(slot)
                return
            run, slot.meter = self.buffer.popleft(), Meter()
            self.running[run] = slot

    def _may_go_on(self) -> bool:
        return bool(self.buffer) and not self.backed_up and self._has_room_for(self.buffer[0])

    async def _call(self, run: Run, context: Context, meter: Meter) -> Outcome:
        run.began = True
        variables = self._blank_context.copy()
        variables.run(_enter, context, meter)
        call = call_task(run.task, self.node.app.hooks, context, run.args)
        outcome = await metered(call, context, meter, variables.run)
        self._process_state.restore_folder()
        if outcome.kind == "error":
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(0)  # the news of a broken connection comes a turn after its error
            starved = _NO_DESCRIPTORS in (outcome.error or "")
            if (meter.met_outage or starved) and run.attempt - run.failures <= _FREE_OUTAGES:
                outcome.kind, outcome.delay = "interrupted" if run.task.rules.at_most_once else "held", 1.0
        return outcome

    async def _call_when_cleared(self, run: Run, context: Context, meter: Meter) -> Outcome:
        outcome = UNSTARTED
        current_job.set(context)
        try:
            async with AsyncExitStack() as permits:
                if await self.clear_for_start(run, context, meter, permits) and not self.node.stopping:
                    outcome = await self._call(run, context, meter)
        except BaseException as error:
            return outcome if run.began else outcome_of(error)
        return outcome

    def _end(self, run: Run, outcome: Outcome) -> None:
        slot = self.running.pop(run)
        if outcome is not UNSTARTED:
            outcome.elapsed = monotonic() - run.started_at
            outcome.compute, outcome.stalled = slot.meter.compute, slot.meter.stalled
        conclude(run, outcome)
        if not self._concluded:
            self._loop.call_soon(self._pass_on_concluded)
        self._concluded.append(run)

    def _pass_on_concluded(self) -> None:
        if concluded := self._concluded:
            self._concluded = []
            self.pass_on(concluded)

    def _vacate(self, slot: _Slot) -> None:
        self._process_state.restore()
        self._pass_on_concluded()
        self._free_numbers.append(slot.number)
        self.dispatch()
