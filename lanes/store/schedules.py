"""How far each schedule has got."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from typing import NamedTuple

from lanes.model.schedule import Schedule
from lanes.model.window import Window
from lanes.store.conditions import IS_BACKFILL
from lanes.store.types import Connection


class Progress(NamedTuple):
    handled_until: datetime
    held: list[datetime]


async def register(connection: Connection, schedules: Mapping[str, Schedule]) -> None:
    """A schedule that is new, or has other times, starts now."""
    await connection.execute(
        """
        insert into lanes.schedules as s select *, now() from unnest($1::text[], $2::text[]) order by 1
        on conflict (name) do update
        set timing = excluded.timing, handled_until = greatest(s.handled_until, now())
        where s.timing <> excluded.timing
        """,
        list(schedules),
        [f"{schedule.cron} {schedule.timezone}" for schedule in schedules.values()],
    )


async def lock(connection: Connection, names: Sequence[str]) -> tuple[dict[str, Progress], datetime]:
    """Holds the schedules to the end of the transaction, and gives the database's time after that."""
    rows = await connection.fetch(
        "select name, handled_until, held from lanes.schedules where name = any($1) order by name for update",
        names,
    )
    now = await connection.fetchval("select clock_timestamp()")
    return {name: Progress(until, held) for name, until, held in rows}, now


async def save(connection: Connection, name: str, progress: Progress) -> None:
    await connection.execute(
        "update lanes.schedules set handled_until = $2, held = $3 where name = $1", name, *progress
    )


async def held_ticks(connection: Connection) -> dict[str, datetime]:
    """The oldest tick of each schedule that waits for the queue to drain."""
    rows = await connection.fetch("select name, held[1] from lanes.schedules where held <> '{}'")
    return {row[0]: row[1] for row in rows}


async def night_has_drained(connection: Connection, window: Window, past_night: date | None) -> bool:
    """As for `--drain`, what is paused, blocked, unknown or not due does not count. Nor do backfills.

    After a `past_night`, nor does what is held for the next one.
    """
    goes_on = "overdue > 0 or run_at < $2 or night <= $1" if window.overflow == "run" else "false"
    unheld = f"($1::date is null or $2::timestamptz is null or urgent or {goes_on})"
    busy = await connection.fetchval(
        f"""
        with runnable as (
            select t.name from lanes.tasks t
            where exists (select from lanes.nodes where stopped_at is null and t.name = any(tasks))
              and not exists (select from lanes.pauses p where (p.kind, p.name) in (('lane', t.lane), ('task', t.name)))
        )
        select exists (select from lanes.jobs where state = 'running' and not {IS_BACKFILL})
            or exists (select from runnable r, lateral (
                   (select from lanes.jobs where state = 'waiting' and ready and task = r.name
                                             and route < 'backfill:' and {unheld} limit 1)
                   union all
                   (select from lanes.jobs where state = 'waiting' and ready and task = r.name and route >= 'backfill;'
                      and {unheld} and (not starts_with(route, 'node:')
                           or route = any(array(select 'node:' || name from lanes.serving_nodes)))
                    limit 1)) found)
            or exists (select from lanes.jobs where state = 'waiting' and not ready
                       and not {IS_BACKFILL} and task in (select name from runnable) and {unheld}
                       and case when awaits then lanes.join_status(id) = 'due'
                                else lanes.is_soon(run_at, attempt, failures) end)
        """,
        past_night,
        past_night and window.deadline_of(past_night),
    )
    return not busy
