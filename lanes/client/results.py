"""Brings a job's result or error back to its producer."""

import asyncio
import math
from datetime import datetime
from functools import partial
from time import monotonic
from typing import Any

import msgspec

from lanes.client.pool import ClientPool
from lanes.model.errors import DatabaseUnavailable, LanesError
from lanes.model.job import Enqueued, Job, JobFailed
from lanes.model.json_text import from_jsonb
from lanes.model.units import Duration, format_seconds, to_seconds
from lanes.model.window import Window

# It asks again and again rather than listen, since a notice for each job would slow every commit.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.003, 0.5
_OUTCOME = """
    select id, task, key, state::text, error, result::text, args is null, waits_for = 'blocked' from lanes.jobs
    where id = (select lanes.final_job(coalesce($1, (select id from lanes.jobs where task = $2 and key = $3))))
"""
_CAUSE = """
    select o.id, o.task, o.key, coalesce(state::text, 'not enqueued'), error
    from lanes.operations o left join lateral (select state, error from lanes.jobs where id = o.id offset 0) j on true
    where o.id = (select lanes.root_cause($1))
"""


async def wait_for_result(
    pool: ClientPool, window: Window, job: Job | Enqueued | int, timeout: Duration | None
) -> Any:
    if not isinstance(job, Job | Enqueued | int) or (isinstance(job, int) and not 0 < job < 2**63):
        raise LanesError(f"queue.result takes a job, what enqueue returned, or a job's id, not {job!r:.60}.")
    try:
        seconds = math.inf if timeout is None else to_seconds(timeout)
    except ValueError as error:
        raise LanesError(f"queue.result: timeout: {error}") from None
    began, state, why = monotonic(), None, ""
    job_id = job.id if isinstance(job, Enqueued) else job if isinstance(job, int) else None
    while True:
        try:
            rows = await pool.read(_OUTCOME, partial(_find, job_id, job, window))
            causes = await pool.read(_CAUSE, partial(_find_cause, rows[0][0])) if rows and rows[0][-1] else ()
        except DatabaseUnavailable:
            if state is None:
                raise
        else:
            if not rows:
                raise LanesError(
                    f"There is no job {job!r:.200}. Enqueue it, and commit, before asking for it."
                )
            ((job_id, task, key, state, error_text, result, pruned, _),) = rows
            if state == "done" and pruned:
                raise LanesError(f"Job {job_id} is done, but its result has been pruned. See keep_finished.")
            if state == "done":
                return result and msgspec.json.decode(from_jsonb(result))
            if state not in ("waiting", "running"):
                raise JobFailed(job_id, task, key, state, error_text)
            why = _explain_block(job_id, *causes[0]) if causes else ""
        if (waited := monotonic() - began) >= seconds:
            raise TimeoutError(f"Job {job_id} is still {state} after {format_seconds(seconds)}.{why}")
        await asyncio.sleep(min(max(waited / 5, _FIRST_PAUSE), _LONGEST_PAUSE, seconds - waited))


def _explain_block(blocked: int, job_id: int, task: str, key: str, state: Any, error: str | None) -> str:
    """Raises if the cause has ended badly. A job that a ref names may still be enqueued."""
    if state in ("failed", "cancelled", "uncertain"):
        failure = JobFailed(job_id, task, key, state, error)
        failure.add_note(f"Job {blocked}, whose result was asked for, is blocked by it.")
        raise failure
    return f" It waits for {task} {key!r}, which is {state}."


def _find_cause(job_id: int, _now: datetime) -> tuple[object, ...]:
    return (job_id,)


def _find(job_id: int | None, job: object, window: Window, now: datetime) -> tuple[object, ...]:
    if job_id is None and isinstance(job, Job):
        return None, job.task, job.in_night(window, now).key
    return job_id, None, None
