"""What `ctx.partner`, `ctx.db` and `ctx.compute` reach in the supervisor."""

import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar, cast

import msgspec

from lanes.db.types import Pool
from lanes.execution.process_lane import ProcessLane
from lanes.host.logs import current_job
from lanes.model.context import Context
from lanes.model.errors import LanesError, suggest
from lanes.model.meter import Meter
from lanes.model.outcome import Outcome
from lanes.model.partner import Partner
from lanes.partners.attempt_calls import AttemptCalls
from lanes.partners.call_record import CallRecord
from lanes.partners.registry import Partners

T = TypeVar("T")


@dataclass
class Facilities:
    partners: Partners
    calls: CallRecord
    reads: Pool
    process_lanes: Mapping[str, ProcessLane]
    # The tasks that have called `ctx.compute`, until the planner takes them.
    offloading: set[str] = field(default_factory=set)

    def lane_for_compute(self, name: str | None) -> ProcessLane:
        lanes = self.process_lanes
        if not lanes:
            raise LanesError(
                'ctx.compute needs a process lane. Add one, such as [lanes.light] kind = "process".'
            )
        if name is None:
            if all(lane.config.memory for lane in lanes.values()):
                return min(lanes.values(), key=lambda lane: lane.config.memory or 0)
            return lanes.get("light") or list(lanes.values())[-1]
        if name not in lanes:
            raise LanesError(f"ctx.compute: there is no process lane {name!r}. {suggest(name, lanes)}")
        return lanes[name]


class AttemptServices(msgspec.Struct, eq=False):
    _facilities: Facilities
    _meter: Meter
    calls: AttemptCalls | None = None

    def partner(self, context: Context, name: str) -> Partner:
        return self._facilities.partners.client(name, context, self._meter, self._calls(context))

    async def report_calls(self, context: Context, outcome: Outcome, deliberate: bool) -> Outcome:
        # An attempt that calls nobody may yet be the last of a job whose earlier call is in doubt.
        inherits = context.attempt > 1 and outcome.kind != "snooze" and self._facilities.partners.gates
        if self.calls is None and not inherits:
            return outcome
        return await self._calls(context).report(outcome, deliberate)

    def _calls(self, context: Context) -> AttemptCalls:
        if self.calls is None:
            self.calls = AttemptCalls(context, self._meter, self._facilities.calls)
        return self.calls

    def database(self) -> Pool:
        return self._facilities.reads

    async def compute(self, call: Callable[[], T], lane: str | None) -> T:
        job = current_job.get() or Context()
        self._facilities.offloading.add(job.task)
        try:
            pickled = pickle.dumps(((job.task, job.key, job.attempt, job.generation, job.job_id), call))
        except Exception as error:
            raise LanesError(
                f"ctx.compute cannot send this call to a worker: {error}. "
                "Use a function at the top level of a module, with arguments that can be pickled."
            ) from None
        report = await self._facilities.lane_for_compute(lane).call(pickled, self._meter)
        outcome = report.outcome
        self._meter.compute += outcome.compute
        self._meter.add_stall(outcome.stalled)
        if outcome.kind == "done":
            return cast(T, pickle.loads(report.value))
        try:
            raised: Exception = pickle.loads(report.value)
        except Exception:
            raised = RuntimeError(f"ctx.compute: {outcome.error}")
        if outcome.traceback:
            raised.add_note(f"In the worker:\n{outcome.traceback}")
        raise raised
