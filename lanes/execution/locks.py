"""Takes and releases the locks of one lane's jobs."""

from collections.abc import Mapping, Sequence
from time import monotonic

import asyncpg

from lanes.db.types import DirectConnection
from lanes.execution.node import Node
from lanes.model.errors import InvalidJob
from lanes.model.outcome import UNSTARTED, Outcome
from lanes.model.task import AnyTask
from lanes.queue import claims, locks
from lanes.queue.claimed_job import ClaimedJob
from lanes.queue.claims import Waiting


class Locks:
    def __init__(self, node: Node, lane: str, tasks: Mapping[str, AnyTask]) -> None:
        self.tasks = [name for name, task in tasks.items() if task.lock]
        # From the claim to the commit.
        self.held: dict[ClaimedJob, str] = {}
        # Those that are to be released, each with its claim.
        self.spent: set[tuple[str, int]] = set()
        self._node, self._lane = node, lane
        # For the jobs between their claim and `assign`.
        self._names: dict[int, str] = {}
        self._faults: dict[int, str] = {}

    @property
    def in_force(self) -> bool:
        return monotonic() < self._node.lease_sure_until

    async def release_spent(self, connection: DirectConnection) -> None:
        spent = list(self.spent)
        await locks.release(connection, spent)
        self.spent.difference_update(spent)

    async def claim(
        self, connection: DirectConnection, task: AnyTask, front: Sequence[Waiting], most: int
    ) -> list[asyncpg.Record]:
        names = [self._name_of(task, job) for job in front]
        return await claims.claim_with_locks(connection, self._node.id, self._lane, most, front, names)

    def assign(self, jobs: list[ClaimedJob]) -> dict[ClaimedJob, Outcome]:
        """Gives claimed jobs their locks, and returns those that must not start."""
        refused = {}
        for job in jobs:
            if job.task.lock:
                self.held[job] = self._names[job.id]
                if fault := self._faults.get(job.id):
                    refused[job] = Outcome("error", error=f"InvalidJob: {fault}", permanent=True)
                elif not self.in_force:
                    refused[job] = UNSTARTED
        self._names.clear()
        self._faults.clear()
        return refused

    def spend(self, committed: list[ClaimedJob]) -> None:
        for job in committed if self.held else ():
            if lock := self.held.pop(job, None):
                self.spent.add((lock, job.claim))

    async def reconcile(self, connection: DirectConnection) -> None:
        """Finds the locks of claims whose answer was lost."""
        if self.tasks:
            recorded = await locks.held_by(connection, self._node.id, self.tasks)
            self.spent |= recorded - {(lock, job.claim) for job, lock in self.held.items()}

    def _name_of(self, task: AnyTask, job: Waiting) -> str:
        try:
            self._names[job.id] = task.lock_of(job.args)
            self._faults.pop(job.id, None)
        except InvalidJob as error:
            # It was enqueued from SQL, or by other code. It is claimed only to be failed.
            self._names[job.id], self._faults[job.id] = f"invalid job {job.id}", str(error)
        return self._names[job.id]
