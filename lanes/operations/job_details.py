"""Reads jobs and their attempts for people."""

from typing import Any, TypeAlias

import msgspec

from lanes.db.transactions import one_moment
from lanes.db.types import Connection
from lanes.model.job import STATES
from lanes.model.json_text import from_jsonb
from lanes.operations import stale
from lanes.operations.neighbours import read_neighbours
from lanes.operations.selection import Selection
from lanes.queue import progress
from lanes.queue.waits import read_job_waits

Row: TypeAlias = dict[str, Any]

_SUMMARY = """
    id, task, key, state::text, (select lane from lanes.tasks t where t.name = task) as lane, node, priority, urgent,
    size, estimate, generation, attempt, failures, enqueued_at, run_at, finished_at, error, args is null as pruned,
    waits_for::text, state = 'waiting' and run_at > now() as delayed, backfill, for_node, lock as blocked_by
"""
# Through numeric, a real keeps the digits that it was stored with.
_TIMINGS = ", ".join(
    f"{phase}::numeric::float8 as {phase}"
    for phase in ("queued", "elapsed", "compute", "wait", "stalled", "write")
)
_ATTEMPTS = f"""
    select generation, number, outcome, charged, node, worker, started_at, {_TIMINGS}, peak_memory, error, traceback,
           app_version
    from lanes.attempts where job_id = $1 order by claim
"""
_CHECKPOINT = "select value, saved_at from lanes.checkpoints where job_id = $1 and generation = $2"


async def task_lanes(connection: Connection) -> dict[str, str]:
    return {row["name"]: row["lane"] for row in await connection.fetch("select name, lane from lanes.tasks")}


async def queued_tasks(connection: Connection) -> list[str]:
    """The tasks that have jobs in any state, at one probe of the keys' index each."""
    rows = await connection.fetch(
        """with recursive seen (task) as (
               select min(task) from lanes.operations
               union all
               select (select min(task) from lanes.operations where task > seen.task) from seen where task is not null
           )
           select task from seen where task is not null"""
    )
    return [row["task"] for row in rows]


async def list_jobs(connection: Connection, selection: Selection, limit: int) -> list[Row]:
    """Newest first. A pruned job is listed only if it is named, by id or by key."""
    named = bool(selection.ids) or selection.key is not None
    condition, parameters = selection.condition(selection.states or STATES, pruned=named)
    async with one_moment(connection):
        rows = await connection.fetch(
            f"select {_SUMMARY} from lanes.jobs where {condition} order by id desc limit {limit:d}",
            *parameters,
        )
        waits = await read_job_waits(connection, [row["id"] for row in rows if row["state"] == "waiting"])
        stale_ids = await stale.stale_among(connection, [row["id"] for row in rows])
        how_far = await progress.of_jobs(connection, [row["id"] for row in rows if row["state"] != "done"])
    return [
        dict(row)
        | {
            "awaits_parts": row["id"] in waits,
            "is_blocked": waits.get(row["id"]) == "blocked",
            "stale": row["id"] in stale_ids,
            "progress": how_far.get(row["id"]),
        }
        for row in rows
    ]


async def read_job(connection: Connection, selection: Selection) -> Row | None:
    """One job with its attempts. Its arguments and result stay JSON text, so that no number is rounded."""
    condition, parameters = selection.condition(STATES, pruned=True)
    async with one_moment(connection):
        columns = f"{_SUMMARY}, night, claimed_at, replaced, deadline, at_latest, args::text, result::text"
        row = await connection.fetchrow(f"select {columns} from lanes.jobs where {condition}", *parameters)
        if row is None:
            return None
        has_log = await connection.fetchval(
            "select exists (select from lanes.logs where job_id = $1)", row["id"]
        )
        attempts = [dict(attempt) for attempt in await connection.fetch(_ATTEMPTS, row["id"])]
        related = await read_neighbours(connection, row["id"])
        how_far = await progress.of_jobs(connection, [] if row["state"] == "done" else [row["id"]])
        saved = await connection.fetchrow(_CHECKPOINT, row["id"], row["generation"])
    resuming = {
        "progress": how_far.get(row["id"]),
        "checkpoint": saved and msgspec.Raw(saved["value"].encode()),
        "checkpoint_at": saved and saved["saved_at"],
    }
    documents = {
        name: row[name] and msgspec.Raw(from_jsonb(row[name]).encode()) for name in ("args", "result")
    }
    return dict(row) | documents | resuming | related | {"has_log": has_log, "attempts": attempts}
