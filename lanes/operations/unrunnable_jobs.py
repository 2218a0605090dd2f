"""Finds the queued jobs that the app's tasks can no longer run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

import msgspec

from lanes.db.transactions import one_moment
from lanes.db.types import Connection
from lanes.model.errors import InvalidJob
from lanes.model.job import Job
from lanes.model.task import AnyTask
from lanes.operations.selection import Selection

# Arguments may have a mebibyte each, so a fetch is as many rows as the largest lets fit.
_FETCH_BYTES, _FETCH_ROWS = 16 * 2**20, 5_000
_QUEUED = Selection().condition(["waiting", "failed", "uncertain"], pruned=False)[0]
_UNLINKED = "not (select after_known from lanes.operations where id = jobs.id)"

Fault: TypeAlias = Literal["unknown", "arguments", "after"]


@dataclass
class Misfits:
    """The jobs of one task that do not fit it, and the oldest of them. `failed` includes uncertain ones."""

    task: str
    fault: Fault
    id: int
    key: str
    cause: str
    waiting: int = 0
    failed: int = 0


async def find_misfits(connection: Connection, tasks: Mapping[str, AnyTask]) -> list[Misfits]:
    found: dict[str, Misfits] = {}
    async with one_moment(connection):
        await connection.execute("set local cursor_tuple_fraction = 1")
        largest = await connection.fetchval(
            f"select max(pg_column_size(args)) from lanes.jobs where {_QUEUED}"
        )
        cursor = await connection.cursor(
            f"select id, task, key, state = 'waiting', args::text, {_UNLINKED} from lanes.jobs where {_QUEUED}"
        )
        while rows := await cursor.fetch(min(_FETCH_ROWS, 1 + _FETCH_BYTES // (largest or 1))):
            for job_id, name, key, waiting, args, unlinked in rows:
                task = tasks.get(name)
                fault: Fault = "arguments" if task else "unknown"
                if not (cause := _cause(task, args)) and task and task.after and unlinked:
                    fault, cause = "after", _cause_in_after(task, Job(name, key, msgspec.Raw(args)))
                if cause:
                    if not (misfits := found.get(name)):
                        misfits = found[name] = Misfits(name, fault, job_id, key, cause)
                    elif job_id < misfits.id:
                        misfits.fault, misfits.id, misfits.key, misfits.cause = fault, job_id, key, cause
                    misfits.waiting += waiting
                    misfits.failed += not waiting
    return [found[name] for name in sorted(found)]


def _cause(task: AnyTask | None, args: str) -> str | None:
    if task is None:
        return "The app has no such task."
    try:
        task.signature.load(args)
    except InvalidJob as error:
        return str(error)
    except Exception as error:  # from an argument's own class
        return f"Its arguments cannot be built: {error!r}."
    return None


def _cause_in_after(task: AnyTask, job: Job) -> str | None:
    try:
        task.upstream_of(job)
    except InvalidJob as error:
        return str(error)
    return None
