"""The jobs of one lane that hold a partner's permit for the whole of their attempt."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AsyncExitStack
from time import monotonic

from lanes.model.context import Context
from lanes.model.meter import Meter
from lanes.model.task import AnyTask
from lanes.partners.registry import Partners
from lanes.queue.claimed_job import ClaimedJob


class Permits:
    def __init__(self, partners: Partners, tasks: Mapping[str, AnyTask]) -> None:
        self.partner_of = {name: task.rules.partner for name, task in tasks.items() if task.rules.partner}
        # By partner, from their claim to their end.
        self.jobs: Counter[str] = Counter()
        self._partners = partners
        self._waiting_since: dict[ClaimedJob, float] = {}

    def count(self, jobs: Iterable[ClaimedJob], sign: int) -> None:
        for job in jobs if self.partner_of else ():
            if partner := job.task.rules.partner:
                self.jobs[partner] += sign

    def worth_claiming(self, partner: str) -> int:
        return self._partners.gates[partner].worth_claiming()

    def caps(self) -> dict[str, int]:
        caps = {
            task: max(0, self.worth_claiming(partner) - self.jobs[partner])
            for task, partner in self.partner_of.items()
        }
        return caps | dict.fromkeys(self._partners.held_tasks(), 0)

    async def take(self, job: ClaimedJob, context: Context, meter: Meter, until: AsyncExitStack) -> None:
        if partner := job.task.rules.partner:
            self._waiting_since[job] = monotonic()
            try:
                await until.enter_async_context(self._partners.permit(partner, context, meter))
            finally:
                self._waiting_since.pop(job, None)

    def kept_waiting(self, before: float) -> Iterator[ClaimedJob]:
        """Those that began to wait before that moment, for permits that other nodes hold. Each is given once."""
        for job, since in list(self._waiting_since.items()):
            if since < before and self._partners.gates[self.partner_of[job.task.name]].stand_back():
                del self._waiting_since[job]
                yield job
