"""Puts jobs off until the next night."""

from datetime import date, datetime

from lanes.db.types import Connection


async def defer(connection: Connection, task: str, jobs: int, night: date, until: datetime) -> int:
    """Takes them from the end of the task's order. They keep their night, and come back as overdue.

    It spares what a deadline needs. Their dependents go with them, and are not counted.
    """
    put_off = "run_at = $4, night = coalesce(night, $3), overdue = least(overdue + 1, 32767)"
    moved = await connection.fetchval(
        f"""
        with recursive moved as (
            update lanes.unfinished set waits_for = 'time', {put_off}
            where id = any(array(
                select id from lanes.unfinished
                where waits_for = 'place' and claim is null and task = $1 and not urgent and failures = 0 and not yields
                  and (needed_by < $4) is not true
                order by rank desc, shortness desc, id desc limit $2 for update skip locked
            ))
            returning id
        ), held_up (id) as (
            select id from moved
            union
            select next.id from held_up h, lateral (
                select downstream from lanes.edges_from(array[h.id])
            ) next (id)
        ), dependents as (
            update lanes.unfinished set {put_off}
            where id = any(array(
                select id from lanes.unfinished
                where waits_for = 'upstream' and claim is null and run_at < $4 and id in (select id from held_up)
                for update skip locked
            ))
        )
        select count(*) from moved
        """,
        *(task, jobs, night, until),
    )
    return int(moved)
