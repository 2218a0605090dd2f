"""How far each schedule has got."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from lanes.config.schedules import Schedule
from lanes.db.types import Connection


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
