"""What is not finished, as a draining node needs to know it."""

from collections.abc import Collection
from datetime import datetime
from typing import Literal, NamedTuple

from lanes.model.routes import PINNED
from lanes.store import joins
from lanes.store.types import Connection

Reason = Literal[
    "due", "running", "paused", "later", "unknown", "partner", "workers", "blocked", "parts", "elsewhere", "untaken"
]  # fmt: skip


class Leftover(NamedTuple):
    task: str
    reason: Reason
    jobs: int
    # For blocked joins, what blocks the first of them.
    cause: str | None = None


async def leftovers(
    connection: Connection,
    tasks: list[str],
    lanes: list[str],
    backfill: int | None = None,
    node: str | None = None,
    ruled_out: Collection[str] = (),
) -> list[Leftover]:
    """Of the whole queue, or of one backfill. A join is `blocked`, waits for `parts`, or is due.

    Jobs that `node` may not take, as those of the tasks that its tags rule out, wait for a node `elsewhere`.
    They are `untaken` if there is none.
    """
    jobs = "lanes.jobs" if backfill is None else f"lanes.backfill_jobs({backfill:d})"
    rows = await connection.fetch(
        f"""
        with unfinished as (
            select task, route, 'due' as reason, count(*) from {jobs} where state = 'waiting' and ready group by 1, 2
            union all
            select task, route, case when awaits then lanes.join_status(id)
                                when lanes.is_soon(run_at, attempt, failures) then 'due' else 'later' end, count(*)
            from {jobs} where state = 'waiting' and not ready group by 1, 2, 3
            union all
            select task, '', 'running', count(*) from {jobs} where state = 'running' group by 1
        )
        select u.task,
               case when u.reason in ('later', 'blocked', 'parts') then u.reason
                    when known.task is null and u.task <> all($4) then 'unknown'
                    when u.reason = 'running' then u.reason
                    when exists (
                        select from lanes.pauses p where (p.kind, p.name) in (('lane', known.lane), ('task', u.task))
                    ) then 'paused'
                    when known.task is not null and (not pinned or u.route = '{PINNED}' || $3) and not exists (
                        select from lanes.nodes where name = $3 and stopped_at is null and draining
                    ) then 'due'
                    when exists (select from lanes.serving_nodes n where u.task = any(n.tasks)
                                 and (not pinned or u.route = '{PINNED}' || n.name)) then 'elsewhere'
                    else 'untaken' end,
               sum(count)::bigint
        from unfinished u left join unnest($1::text[], $2::text[]) known (task, lane) on known.task = u.task,
             starts_with(u.route, '{PINNED}') pinned
        where known.task is not null or u.task = any($4::text[]) or u.reason <> 'running'
        group by 1, 2 order by 1, 2
        """,
        *(tasks, lanes, node, list(ruled_out)),
    )
    left = [Leftover(*row) for row in rows]
    reasons = {leftover.reason for leftover in left}
    if "blocked" in reasons and not reasons & {"due", "running"}:
        causes = {join.task: join.describe() for join in reversed(await joins.blocked(connection))}
        left = [
            each._replace(cause=causes.get(each.task)) if each.reason == "blocked" else each for each in left
        ]
    return left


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
