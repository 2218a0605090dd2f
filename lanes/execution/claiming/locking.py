"""Takes and releases the locks of one lane's jobs."""

from collections.abc import Sequence
from time import monotonic

import asyncpg

from lanes.db.types import DirectConnection
from lanes.execution.lane import Lane
from lanes.execution.run import UNSTARTED, Run
from lanes.model.errors import InvalidJob
from lanes.model.outcome import Outcome
from lanes.model.task import AnyTask
from lanes.node.node import Node
from lanes.queue import claims, locks
from lanes.queue.claims import Waiting


class Locking:
    def __init__(self, lane: Lane) -> None:
        self.tasks = [name for name, task in lane.tasks.items() if task.lock]
        self._lane = lane
        self._node = lane.node
        # For the jobs between their claim and `accept`.
        self._names: dict[int, str] = {}
        self._faults: dict[int, str] = {}

    @property
    def in_force(self) -> bool:
        return monotonic() < self._node.lease_sure_until

    async def release_spent(self, connection: DirectConnection) -> None:
        spent = list(self._lane.spent_locks)
        await locks.release(connection, spent)
        self._lane.spent_locks.difference_update(spent)

    async def claim(
        self, connection: DirectConnection, task: AnyTask, front: Sequence[Waiting], most: int
    ) -> list[asyncpg.Record]:
        names = [self._name_of(task, job) for job in front]
        return await claims.claim_with_locks(connection, self._node.id, self._lane.name, most, front, names)

    def accept(self, runs: list[Run]) -> list[Run]:
        """Gives claimed runs their locks, ends those that must not start, and returns the others."""
        startable = []
        for run in runs:
            if run.task.lock:
                run.lock = self._names[run.id]
                self._lane.locked.add(run)
            if fault := self._faults.get(run.id):
                self._lane.refuse(run, Outcome("error", error=f"InvalidJob: {fault}", permanent=True))
            elif run.lock and not self.in_force:
                self._lane.refuse(run, UNSTARTED)
            else:
                startable.append(run)
        self._names.clear()
        self._faults.clear()
        return startable

    async def reconcile(self, connection: DirectConnection) -> None:
        """Finds the locks of claims whose answer was lost."""
        if self.tasks:
            recorded = await locks.held_by(connection, self._node.id, self.tasks)
            self._lane.spent_locks |= recorded - {(run.lock, run.claim) for run in self._lane.locked}

    def _name_of(self, task: AnyTask, job: Waiting) -> str:
        try:
            self._names[job.id] = task.lock_of(job.args)
            self._faults.pop(job.id, None)
        except InvalidJob as error:
            # It was enqueued from SQL, or by other code. It is claimed only to be failed.
            self._names[job.id], self._faults[job.id] = f"invalid job {job.id}", str(error)
        return self._names[job.id]


async def sweep_locks(node: Node, connection: DirectConnection) -> float:
    """Every node does it, since a deploy may have taken away or renamed the lock that jobs wait for."""
    tasks = node.app.tasks
    for name, lock, args in await locks.sweep(connection):
        if name in tasks and not _needs(tasks[name], args, lock):
            await locks.unblock_task(connection, name)
    settings = node.config.node
    return settings.poll if any(task.lock for task in tasks.values()) else settings.lease / 3


def _needs(task: AnyTask, args: str, lock: str) -> bool:
    try:
        return task.lock is not None and task.lock_of(args) == lock
    except InvalidJob:
        return False
