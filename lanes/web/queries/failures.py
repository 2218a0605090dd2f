"""A night's failures, grouped by cause."""

from dataclasses import dataclass
from datetime import datetime

from lanes.db.types import Connection

SAMPLE = 5000
MOST_CAUSES = 20

# Errors are of one cause if their first lines differ only in what Python has quoted, and in words that hold
# a digit, an HTTP status aside.
_VARYING = r"(?<!\w)'[^']*'|\m(?<!status |HTTP )[a-zA-Z_]*\d[\w.-]*"
_CAUSE = rf"regexp_replace(split_part(error, E'\n', 1), $re${_VARYING}$re$, '#', 'g')"

_BY_CAUSE = f"""
    with failed as (
        select job_id as id, task, left(error, 300) as error, state::text
        from unnest('{{failed,uncertain}}'::lanes.job_state[]) bad, lateral (
            select * from lanes.history where is_final and state = bad and ended_at > $1 and ended_at <= $2
            order by ended_at desc limit {SAMPLE}
        ) latest
    ), tried as (
        select job_id, a.task, left(a.error, 300), 'retried'
        from (select job_id, number, task, error from lanes.attempts
              where started_at > $1 and started_at <= $2 and error is not null limit {SAMPLE}) a,
             lateral (select state, attempt from lanes.jobs where id = job_id offset 0) j
        where j.state not in ('failed', 'uncertain', 'cancelled') or a.number < j.attempt
    )
    select task, coalesce((array_agg(error order by state = 'retried', id))[1], ''),
           count(*) filter (where state = 'failed') as failed,
           count(*) filter (where state = 'uncertain') as uncertain,
           count(*) filter (where state = 'retried') as retried,
           (array_agg(id order by state = 'retried', id))[1:20] as jobs, count(*) over ()
    from (select * from failed union all select * from tried) errors
    group by task, {_CAUSE}
    order by count(*) filter (where state <> 'retried') desc, retried desc, 1, 2 limit {MOST_CAUSES}
"""


@dataclass(frozen=True)
class Cause:
    """`failed` and `uncertain` count jobs. `retried` counts attempts after which the job went again."""

    task: str
    example: str
    failed: int
    uncertain: int
    retried: int
    # The keys of a few of the jobs, by id.
    jobs: dict[int, str]


async def by_cause(connection: Connection, start: datetime, end: datetime) -> tuple[list[Cause], int]:
    """The commonest causes, and how many others there are."""
    rows = await connection.fetch(_BY_CAUSE, start, end)
    ids = [job for row in rows for job in row["jobs"]]
    found = await connection.fetch("select id, left(key, 200) from lanes.operations where id = any($1)", ids)
    keys = {row[0]: row[1] for row in found}
    causes = [
        Cause(task, example, failed, uncertain, retried, {n: keys[n] for n in [*dict.fromkeys(jobs)][:3]})
        for task, example, failed, uncertain, retried, jobs, _ in rows
    ]
    return causes, rows[0][-1] - len(rows) if rows else 0
