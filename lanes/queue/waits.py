"""Which of the waiting jobs of graphs are held back by other jobs. See db/functions/waits.sql."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from lanes.db.types import Connection

_WAITS = """
    select task, wait, count(*), count(*) filter (where run_at <= now()), min(run_at) filter (where run_at <= now()),
           array_agg(id) filter (where blockers is not null), blockers
    from lanes.waits() group by task, wait, blockers
"""


@dataclass
class Waits:
    # For each task: its jobs that wait for others, those of them that are blocked, and those that are free and due.
    held: Counter[str] = field(default_factory=Counter)
    blocked: Counter[str] = field(default_factory=Counter)
    due: Counter[str] = field(default_factory=Counter)
    due_since: dict[str, datetime] = field(default_factory=dict)
    # The blocked jobs, each with its task.
    blocked_jobs: dict[int, str] = field(default_factory=dict)
    # The stuck jobs directly upstream of each of those, and of each job that will start at its `at_latest`.
    blockers: dict[int, list[int]] = field(default_factory=dict)


async def read_waits(connection: Connection) -> Waits:
    waits = Waits()
    for task, wait, jobs, due, due_since, ids, blockers in await connection.fetch(_WAITS):
        if wait != "free":
            waits.held[task] += jobs
        elif due:
            waits.due[task] += due
            waits.due_since[task] = min(due_since, waits.due_since.get(task, due_since))
        for job_id in ids or ():
            waits.blockers[job_id] = blockers
            if wait == "blocked":
                waits.blocked_jobs[job_id] = task
                waits.blocked[task] += 1
    return waits


async def read_job_waits(connection: Connection, jobs: Sequence[int]) -> dict[int, str]:
    """Gives "upstream" or "blocked" for those of these jobs that others hold back."""
    rows = await connection.fetch(
        """select id, wait from lanes.waits()
           where wait <> 'free' and id in (select unnest($1::bigint[]) offset 0) is true
             and exists (select from lanes.unfinished where id = any($1) and has_upstream)""",
        jobs,
    )
    return {row[0]: row[1] for row in rows}
