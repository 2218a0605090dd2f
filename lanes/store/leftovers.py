"""What is not finished, as a draining node needs to know it."""

from datetime import datetime
from typing import Literal, NamedTuple

from lanes.store.types import Connection


class Leftover(NamedTuple):
    task: str
    reason: Literal["due", "running", "paused", "later", "unknown", "partner"]
    jobs: int


async def leftovers(connection: Connection, tasks: list[str], lanes: list[str]) -> list[Leftover]:
    """Retries are always due. A snooze is if it ends within an hour, and a delayed job within a minute."""
    rows = await connection.fetch(
        """
        with unfinished as (
            select task, 'due' as reason, count(*) from lanes.jobs where state = 'waiting' and ready group by 1
            union all
            select task, case when failures > 0 or run_at < now() + interval '1 minute'
                                   or (attempt > 0 and run_at < now() + interval '1 hour')
                              then 'due' else 'later' end, count(*)
            from lanes.jobs where state = 'waiting' and not ready group by 1, 2
            union all
            select task, 'running', count(*) from lanes.jobs where state = 'running' group by 1
        )
        select u.task,
               case when u.reason = 'later' then 'later'
                    when known.task is null then 'unknown'
                    when u.reason = 'due' and exists (
                        select from lanes.pauses p where (p.kind, p.name) in (('lane', known.lane), ('task', u.task))
                    ) then 'paused'
                    else u.reason end,
               sum(count)::bigint
        from unfinished u left join unnest($1::text[], $2::text[]) known (task, lane) on known.task = u.task
        where known.task is not null or u.reason <> 'running'
        group by 1, 2 order by 1, 2
        """,
        tasks,
        lanes,
    )
    return [Leftover(*row) for row in rows]


async def ended_badly_since(connection: Connection, since: datetime) -> dict[str, int]:
    """Counts the jobs that became failed or uncertain, on any node."""
    rows = await connection.fetch(
        """
        select state::text, count(*) from lanes.jobs
        where state in ('failed', 'uncertain') and args is not null and finished_at >= $1
        group by 1
        """,
        since,
    )
    return {row[0]: row[1] for row in rows}
