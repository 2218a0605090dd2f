"""Alerts about the deadline, each raised once whatever the number of nodes and restarts."""

from datetime import date, datetime
from typing import NamedTuple

from lanes.db.types import Connection

MOST_TRIES = 8


class Alert(NamedTuple):
    night: date
    kind: str
    episode: int
    raised_at: datetime
    text: str


class NightEnd(NamedTuple):
    """A night's jobs, without backfills. `late` had not ended at the deadline, and `left` still have not."""

    done: int
    failed: int
    late: int
    left: int
    deferred: int
    last_ended_at: datetime | None


async def of_night(connection: Connection, night: date) -> list[Alert]:
    rows = await connection.fetch(
        "select night, kind, episode, raised_at, text from lanes.alerts where night = $1 order by raised_at",
        night,
    )
    return [Alert(*row) for row in rows]


async def add(connection: Connection, night: date, kind: str, episode: int, text: str, send: bool) -> bool:
    """False if it has been raised before."""
    return bool(
        await connection.fetchval(
            """insert into lanes.alerts (night, kind, episode, text, send_at)
               values ($1, $2, $3, $4, case when $5 then now() end) on conflict do nothing returning true""",
            *(night, kind, episode, text, send),
        )
    )


async def take_owed(connection: Connection, timeout: float) -> Alert | None:
    """The oldest that the webhook has not had. It comes up again, ever later, unless it is marked as sent."""
    row = await connection.fetchrow(
        f"""
        update lanes.alerts
        set tries = tries + 1, send_at = case when tries + 1 < {MOST_TRIES}
                                              then now() + make_interval(secs => $1 + 3 ^ tries) end
        where send_at <= now() and (night, kind, episode) = (
            select night, kind, episode from lanes.alerts where send_at is not null order by raised_at limit 1
        )
        returning night, kind, episode, raised_at, text
        """,
        timeout,
    )
    return Alert(*row) if row else None


async def mark_sent(connection: Connection, alert: Alert) -> None:
    await connection.execute(
        "update lanes.alerts set send_at = null where (night, kind, episode) = ($1, $2, $3)", *alert[:3]
    )


async def night_end(connection: Connection, night: date, since: datetime, deadline: datetime) -> NightEnd:
    """`since` is the deadline before."""
    # A retry, a follow-up or a join may come due after the deadline, and still be that night's.
    # One that was put off on purpose is not, nor is what waits for it.
    (row,) = await connection.fetch(
        """
        with recursive put_off (id) as (
            select id from lanes.unfinished
            where waits_for in ('time', 'upstream', 'after') and run_at >= $3 and claim is null
              and (awaited or exists (table lanes.graph_changes))
              and (night <= $1 and (failures > 0 or (waits_for <> 'time' and overdue = 0))) is not true
            union
            select e.downstream from put_off p, lanes.edges_ending_at(p.id) e
            where (select waits_for = 'upstream' and claim is null and (at_latest < $3) is not true
                   from lanes.unfinished where id = e.downstream)
        ), ended as (
            select count(*) filter (where state = 'done' and ended_at <= $3) as done,
                   count(*) filter (where state <> 'done' and ended_at <= $3) as failed,
                   count(*) filter (where ended_at > $3 and (run_at < $3 or night <= $1)) as late,
                   max(ended_at) filter (where ended_at <= $3) as last
            from lanes.history
            where is_final and state in ('done', 'failed', 'uncertain') and ended_at > $2 and not yields
        ), unended as (
            select count(*) filter (where owed) as owed,
                   count(*) filter (where not owed and waits_for <> 'place' and overdue > 0) as deferred
            from lanes.unfinished u full join put_off p on p.id = u.id, coalesce(
                     p.id is null and (run_at < $3 or (night <= $1 and (
                         failures > 0 or waits_for = 'place' or (waits_for not in ('time', 'lock') and overdue = 0)))),
                     false) owed
            where not coalesce(yields, true)
        )
        select done, failed, late + owed, owed, deferred, last from ended, unended
        """,
        *(night, since, deadline),
    )
    return NightEnd(*row)
