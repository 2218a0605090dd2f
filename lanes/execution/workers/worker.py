"""One place in a process lane: a worker process and the orders that it has been sent."""

import asyncio
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Protocol

from lanes.execution.budget.memory_limit import Confinement
from lanes.execution.run import Run
from lanes.execution.workers.messages import CallOrder, JobOrder, Report, Setup
from lanes.execution.workers.process import WorkerProcess
from lanes.host.guardian import Guardian


@dataclass(eq=False)
class Call:
    """A `ctx.compute` call."""

    pickled: bytes
    started: "asyncio.Future[None]"
    answer: "asyncio.Future[Report]"


class Owner(Protocol):
    def confine(self, pid: int) -> Confinement: ...

    def on_reports(self, worker: "Worker", reports: list[Report]) -> None: ...

    def on_exit(self, worker: "Worker", status: int) -> None: ...


class Worker:
    def __init__(
        self,
        number: int,
        setup: Setup,
        environment: Mapping[str, str],
        guardian: Guardian,
        owner: Owner,
    ) -> None:
        self.number = number
        self.ready = False
        self.born = monotonic()
        self.leaving_since: float | None = None
        # The first of these is running, or is about to.
        self.orders: deque[Run | Call] = deque()
        self.front_since = 0.0
        self.jobs_done = 0
        self.cpu_so_far = 0.0
        # The last look from outside, at the whole family, during the front order.
        self.seen_cpu = 0.0
        self.seen_peak = 0
        # A run that has the place while it waits for its permit or its mark.
        self.reserved_for: Run | None = None
        self._tickets = 0
        self.process = WorkerProcess(
            environment, guardian, partial(owner.on_reports, self), partial(owner.on_exit, self)
        )
        # Before it is told to import the app, so that all it forks and allocates is counted.
        self.confinement = owner.confine(self.process.pid)
        self.process.begin(setup)

    @property
    def serving(self) -> bool:
        return self.ready and self.leaving_since is None

    @property
    def idle(self) -> bool:
        return self.serving and not self.orders and self.reserved_for is None

    def send(self, orders: Sequence[Run | Call]) -> None:
        if not self.orders:
            self.front_since = monotonic()
        self.orders.extend(orders)
        first, self._tickets = self._tickets, self._tickets + len(orders)
        self.process.send([_message(ticket, order) for ticket, order in enumerate(orders, first)])

    def recall(self) -> list[Run | Call]:
        return [self.orders.pop() for _ in range(self.process.recall())][::-1]

    def dismiss(self) -> None:
        self.leaving_since = self.leaving_since or monotonic()
        self.process.dismiss()

    def kill(self) -> None:
        self.leaving_since = self.leaving_since or monotonic()
        self.process.kill()


def _message(ticket: int, order: Run | Call) -> JobOrder | CallOrder:
    if isinstance(order, Call):
        return CallOrder(ticket, order.pickled)
    return JobOrder(
        ticket, order.task.name, order.key, order.attempt, order.generation, order.id, order.night, order.args
    )
