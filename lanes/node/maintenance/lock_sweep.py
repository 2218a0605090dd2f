"""Frees the jobs that wait for a lock which nobody holds, or which their task no longer asks for."""

from lanes.db.types import DirectConnection
from lanes.execution.node import Node
from lanes.model.errors import InvalidJob
from lanes.model.task import AnyTask
from lanes.queue import locks


async def sweep_locks(connection: DirectConnection, node: Node) -> float:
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
