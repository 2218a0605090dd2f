"""A lane whose jobs are coroutines in the supervisor."""

import asyncio
import contextvars
import logging
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from time import monotonic

from lanes.model.config import LaneConfig
from lanes.model.context import Context
from lanes.model.outcome import Outcome
from lanes.policy.lending import Demand
from lanes.runtime.budgeting.steward import Steward
from lanes.runtime.calling import call_task
from lanes.runtime.execution.lane import Lane
from lanes.runtime.execution.metering import current_account, metered
from lanes.runtime.execution.quarantine import Quarantine
from lanes.runtime.execution.services import AttemptServices, Facilities
from lanes.runtime.failures import outcome_of
from lanes.runtime.logs import current_job
from lanes.runtime.meter import Meter
from lanes.runtime.node import Node
from lanes.runtime.run import UNSTARTED, Run
from lanes.store import claims

log = logging.getLogger("lanes.lane")

# A cancelled job has this long to clean up, and as long again after a second cancellation.
_UNWIND_SECONDS = 2.0
# A broken `ctx.db` connection is not the job's fault, unless it keeps happening to that job.
_FREE_OUTAGES = 20


@dataclass(slots=True)
class _Slot:
    number: int
    meter: Meter
    task: "asyncio.Task[None]"
    cancelled_at: float = 0.0


class AsyncLane(Lane):
    def __init__(
        self, config: LaneConfig, node: Node, steward: Steward, facilities: Facilities, quarantine: Quarantine
    ) -> None:
        super().__init__(config, node, steward)
        self.slots = 0
        self._weighs_jobs = any(task.rules.memory for task in self.tasks.values())
        self.running: dict[Run, _Slot] = {}
        self._facilities = facilities
        self._quarantine = quarantine
        self._free_numbers: list[int] = []
        self._loop = asyncio.get_running_loop()
        # Each job gets a copy, so that none inherits the variables of the job that it follows.
        self._blank_context = contextvars.copy_context()
        quarantine.lanes.append(self)

    @property
    def places(self) -> int:
        return 0 if self._quarantine.active or self.short_of_memory else self.offer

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
        quarantine = self._quarantine
        while self.buffer and not self.backed_up:
            if self.buffer[0].suspect:
                quarantine.admit(self, self.buffer.popleft())
            elif quarantine.active or not self._has_room_for(self.buffer[0]):
                break
            else:
                self.start(self.buffer.popleft(), alone=False)
        if quarantine.active:
            quarantine.advance()

    def _has_room_for(self, run: Run) -> bool:
        if len(self.running) >= self.slots:
            return False
        return not self._weighs_jobs or self._has_memory_for(self.admission.need_of(run))

    def start(self, run: Run, alone: bool) -> None:
        run.started_at = monotonic()
        run.worker = self._free_numbers.pop() if self._free_numbers else len(self.running)
        meter = Meter()
        task = asyncio.Task(
            self._attempt(run, meter, alone), loop=self._loop, context=self._blank_context.copy()
        )
        self.running[run] = _Slot(run.worker, meter, task)

    def recall(self) -> None:
        self.buffer.extend(self._quarantine.release(self))

    def abort(self, run: Run) -> None:
        slot = self.running[run]
        slot.cancelled_at = monotonic()
        # Later, since a task that is cancelled before its first step never runs, not even to report.
        self._loop.call_soon(slot.task.cancel)

    def check_running(self, now: float) -> None:
        for run, slot in list(self.running.items()):
            if not slot.cancelled_at:
                self._watch(run, now - run.started_at - slot.meter.stalled)
            elif now - slot.cancelled_at > 2 * _UNWIND_SECONDS:
                log.error("It ignores cancellation, and is left behind.", extra=run.log_extra())
                self._end(run, run.stopped_as or UNSTARTED)
            elif now - slot.cancelled_at > _UNWIND_SECONDS:
                slot.task.cancel()
        self.give_back_stale(now)
        if self.short_of_memory:
            self.dispatch()

    async def _attempt(self, run: Run, meter: Meter, alone: bool) -> None:
        context = run.context(AttemptServices(self._facilities, meter))
        current_job.set(context)
        rules = run.task.rules
        if alone or rules.partner or rules.at_most_once:
            outcome = await self._call_when_cleared(run, context, meter, alone)
        else:
            outcome = await self._call(run, context, meter)
        if run.stopped_as and outcome.kind != "done":
            run.stopped_as.traceback = outcome.traceback
            outcome = run.stopped_as if run.began else UNSTARTED
        if not run.ended:
            self._end(run, outcome)

    async def _call(self, run: Run, context: Context, meter: Meter) -> Outcome:
        run.began = True
        current_account.set((context, meter))
        outcome = await metered(call_task(run.task, self.node.app.hooks, context, run.args), context, meter)
        current_account.set(None)
        if outcome.kind == "error":
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(0)  # the news of a broken connection comes a turn after its error
            if meter.met_outage and run.attempt - run.failures <= _FREE_OUTAGES:
                outcome.kind, outcome.delay = "held", 1.0
        return outcome

    async def _call_when_cleared(self, run: Run, context: Context, meter: Meter, alone: bool) -> Outcome:
        outcome = UNSTARTED
        try:
            async with AsyncExitStack() as permits:
                if await self.clear_for_start(run, context, meter, permits, alone) and not self.node.stopping:
                    outcome = await self._call(run, context, meter)
            if alone and not run.task.rules.at_most_once:
                # It did no harm, and must not be charged if the next suspect does.
                with meter.queuing():
                    await self.node.marks.insist(claims.mark_start, run.id, run.claim, None)
        except BaseException as error:
            return outcome if run.began else outcome_of(error)
        return outcome

    def _end(self, run: Run, outcome: Outcome) -> None:
        slot = self.running.pop(run)
        self._free_numbers.append(slot.number)
        if outcome is not UNSTARTED:
            outcome.elapsed = monotonic() - run.started_at
            outcome.compute, outcome.stalled = slot.meter.compute, slot.meter.stalled
        self.finish(run, outcome)
        self.dispatch()
