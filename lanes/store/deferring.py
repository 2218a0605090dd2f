"""Puts jobs off until the next night."""

from datetime import date, datetime

from lanes.store.snapshot import BACKFILL
from lanes.store.types import Connection


async def defer(connection: Connection, task: str, jobs: int, night: date, until: datetime) -> int:
    """Takes them from the end of the task's order. They keep their night, and come back as overdue."""
    moved = await connection.fetchval(
        f"""
        with moved as (
            update lanes.jobs
            set ready = false, run_at = $4, night = coalesce(night, $3), overdue = least(overdue + 1, 32767)
            where id = any(array(
                select id from lanes.jobs
                where state = 'waiting' and ready and task = $1 and not urgent and failures = 0 and not {BACKFILL}
                order by rank desc, shortness desc, id desc limit $2 for update skip locked
            ))
            returning 1
        )
        select count(*) from moved
        """,
        *(task, jobs, night, until),
    )
    return int(moved)
