"""What some jobs need between getting a place and starting: solitude, a permit, or a committed mark."""

from contextlib import AsyncExitStack
from dataclasses import dataclass

from lanes.db.link import Link
from lanes.execution.permits import Permits
from lanes.execution.quarantine import Quarantine
from lanes.model.context import Context
from lanes.model.job import State
from lanes.model.meter import Meter
from lanes.queue import claims
from lanes.queue.claimed_job import ClaimedJob


@dataclass
class StartChecks:
    quarantine: Quarantine
    permits: Permits
    marks: Link

    def apply_to(self, job: ClaimedJob) -> bool:
        rules = job.task.rules
        return bool(rules.partner or rules.at_most_once or job is self.quarantine.isolated)

    async def passed(self, job: ClaimedJob, context: Context, meter: Meter, permit: AsyncExitStack) -> bool:
        """False if it must not start. Its permit is held until `permit` closes."""
        rules, alone = job.task.rules, job is self.quarantine.isolated
        if alone:
            with meter.queuing():
                if not await self.quarantine.wait_until_alone(job):
                    return False
        await self.permits.take(job, context, meter, permit)
        if rules.at_most_once or alone:
            spent: State = "failed" if job.failures + 1 >= rules.attempts else "waiting"
            if_cut_off: State = "uncertain" if rules.at_most_once else spent
            with meter.queuing():
                if not await self.marks.retry(claims.mark_start, job.id, job.claim, if_cut_off):
                    return False
            if alone:
                self.quarantine.marked = job
        return True
