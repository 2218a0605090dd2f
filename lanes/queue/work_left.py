"""Is work left? All who ask go by the view `lanes.outlook`."""

from collections.abc import Collection
from datetime import date, datetime
from typing import Literal, NamedTuple

from lanes.db.types import Connection
from lanes.model.window import Window
from lanes.queue import blocked

Reason = Literal[
    "due", "running", "paused", "later", "unknown", "partner", "workers", "blocked", "upstream", "elsewhere", "untaken"
]  # fmt: skip

_UNSETTLED = "exists (select from lanes.graph_changes)"


class Leftover(NamedTuple):
    task: str
    reason: Reason
    jobs: int
    # For blocked jobs, what blocks the first of them.
    cause: str | None = None


async def leftovers(
    connection: Connection,
    tasks: list[str],
    lanes: list[str],
    backfill: int | None = None,
    node: str | None = None,
    ruled_out: Collection[str] = (),
) -> list[Leftover]:
    """Of the whole queue, or of one backfill. A job is due while a node has yet to pass on a change to its graph.

    Jobs that `node` may not take, as those of the tasks that its tags rule out, wait for a node `elsewhere`.
    They are `untaken` if there is none.
    """
    whose = "true" if backfill is None else f"id in (select lanes.backfill_members({backfill:d}))"
    rows = await connection.fetch(
        f"""
        with unfinished as (
            select task, for_node, count(*), case when outlook in ('blocked', 'upstream') and {_UNSETTLED} then 'due'
                                                  else outlook end as reason
            from lanes.outlook where {whose} group by 1, 2, 4
        )
        select u.task,
               case when u.reason in ('later', 'blocked', 'upstream') then u.reason
                    when known.task is null and u.task <> all($4) then 'unknown'
                    when u.reason = 'running' then u.reason
                    when exists (
                        select from lanes.pauses p where (p.kind, p.name) in (('lane', known.lane), ('task', u.task))
                    ) then 'paused'
                    when known.task is not null and coalesce(for_node = $3, for_node is null) and not exists (
                        select from lanes.nodes where name = $3 and stopped_at is null and draining
                    ) then 'due'
                    when exists (select from lanes.serving_nodes n where u.task = any(n.tasks)
                                 and coalesce(for_node = n.name, true)) then 'elsewhere'
                    else 'untaken' end,
               sum(count)::bigint
        from unfinished u left join unnest($1::text[], $2::text[]) known (task, lane) on known.task = u.task
        where known.task is not null or u.task = any($4::text[]) or u.reason <> 'running'
        group by 1, 2 order by 1, 2
        """,
        *(tasks, lanes, node, list(ruled_out)),
    )
    left = [Leftover(*row) for row in rows]
    reasons = {leftover.reason for leftover in left}
    if "blocked" in reasons and not reasons & {"due", "running"}:
        causes = {join.task: join.describe() for join in reversed(await blocked.blocked(connection))}
        left = [
            each._replace(cause=causes.get(each.task)) if each.reason == "blocked" else each for each in left
        ]
    return left


async def any_before(connection: Connection, moment: datetime) -> bool:
    return bool(
        await connection.fetchval("select exists (select from lanes.outlook where run_at < $1)", moment)
    )


async def lanes_before(connection: Connection, moment: datetime) -> frozenset[str]:
    """Those with a job that runs, or is due before that moment."""
    rows = await connection.fetch(
        "select distinct lane from lanes.tasks where name in (select task from lanes.outlook where run_at < $1)",
        moment,
    )
    return frozenset(row[0] for row in rows)


async def night_has_drained(connection: Connection, window: Window, past_night: date | None) -> bool:
    """As for `--drain`, what is paused, blocked, unknown or not due does not count. Nor do backfills.

    After a `past_night`, nor does what is held for the next one.
    """
    goes_on = "overdue > 0 or run_at < $2 or night <= $1" if window.overflow == "run" else "false"
    return not await connection.fetchval(
        f"""
        select {_UNSETTLED} or exists (select from lanes.outlook where not yields and case outlook
            when 'running' then true
            when 'due' then ($1::date is null or $2::timestamptz is null or urgent or {goes_on})
                and (for_node is null or for_node in (select name from lanes.serving_nodes)) and task in (
                    select t.name from lanes.tasks t
                    where exists (select from lanes.nodes where stopped_at is null and t.name = any(tasks))
                      and not exists (
                          select from lanes.pauses p where (p.kind, p.name) in (('lane', lane), ('task', t.name)))
                ) end)
        """,
        past_night,
        past_night and window.deadline_of(past_night),
    )


async def ended_badly_since(connection: Connection, since: datetime) -> dict[str, int]:
    """Counts the jobs that became failed or uncertain, on any node."""
    rows = await connection.fetch(
        """
        select state::text, count(*) from lanes.history
        where is_final and state in ('failed', 'uncertain') and ended_at >= $1
        group by 1
        """,
        since,
    )
    return {row[0]: row[1] for row in rows}
