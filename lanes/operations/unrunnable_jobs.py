"""Finds the queued jobs that the app's tasks can no longer run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from lanes.db.transactions import one_moment
from lanes.db.types import Connection
from lanes.model.errors import InvalidJob
from lanes.model.task import AnyTask
from lanes.operations.selection import Selection

# Arguments may have a mebibyte each, so a fetch is as many rows as the largest lets fit.
_FETCH_BYTES, _FETCH_ROWS = 16 * 2**20, 5_000
_QUEUED = Selection().condition(["waiting", "failed", "uncertain"], pruned=False)[0]


@dataclass
class Misfits:
    """The jobs of one task that do not fit it, and the oldest of them. `failed` includes uncertain ones."""

    task: str
    fault: Literal["unknown", "arguments"]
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
            f"select id, task, key, state = 'waiting', args::text from lanes.jobs where {_QUEUED}"
        )
        while rows := await cursor.fetch(min(_FETCH_ROWS, 1 + _FETCH_BYTES // (largest or 1))):
            for job_id, name, key, waiting, args in rows:
                if cause := _cause(tasks.get(name), args):
                    if not (misfits := found.get(name)):
                        fault: Literal["unknown", "arguments"] = "arguments" if name in tasks else "unknown"
                        misfits = found[name] = Misfits(name, fault, job_id, key, cause)
                    elif job_id < misfits.id:
                        misfits.id, misfits.key, misfits.cause = job_id, key, cause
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
