"""The SQL behind `lanes.testing`: taking one job at a time, and reading it back."""

import json
from collections.abc import Collection
from typing import Any

import asyncpg

from lanes.db.types import Connection
from lanes.model.json_text import from_jsonb
from lanes.model.streams import Stream
from lanes.queue import claims


async def claim_next(
    connection: Connection, first: int | None, others: bool, passed_over: Collection[int]
) -> asyncpg.Record | None:
    """Takes the job `first`, or one upstream of it, else with `others` any that is due.

    A retry or a snooze is due at once. A job's `at_latest` comes when nothing else is left to run, whatever the time.
    """
    cursor = await connection.fetchrow(
        """
        with wanted as materialized (select id from lanes.upstream_closure(array[$1::bigint]))
        update lanes.unfinished
        set waits_for = 'place', at_latest = case when waits_for = 'upstream' then now() else at_latest end
        where id = (
            select id from lanes.unfinished u
            where claim is null and id <> all($3::bigint[])
              and (waits_for not in ('after', 'upstream', 'blocked')
                   or (waits_for = 'upstream' and at_latest is not null))
              and (id in (table wanted) or $2 and (run_at <= now() or attempt > 0))
            order by case when waits_for = 'upstream'
                               or (at_latest is not null and exists (select from lanes.waited_for(u.id)))
                          then at_latest end nulls first,
                     id not in (table wanted), attempt, rank, shortness, id limit 1
        )
        returning task, stream, rank, shortness, id
        """,
        first,
        others,
        list(passed_over),
    )
    if cursor is None:
        return None
    task, stream, rank, shortness, job_id = cursor
    (row,) = await claims.claim(
        connection, 0, "", {Stream(task, stream): claims.Want((rank, shortness, job_id), rank, 1)}
    )
    return row


async def read_jobs(connection: Connection, job_id: int | None = None) -> list[dict[str, Any]]:
    rows = await connection.fetch(
        """
        select id, task, key, args::text as arguments, state::text, result::text, error, attempt as attempts,
               nullif(lanes.final_job(id), id) as join,
               (select value::text from lanes.checkpoints c
                where (c.job_id, c.generation) = (j.id, j.generation)) as checkpoint
        from lanes.jobs j where $1::bigint is null or id = $1 order by id
        """,
        job_id,
    )
    return [
        dict(row)
        | {name: row[name] and json.loads(from_jsonb(row[name])) for name in ("arguments", "result")}
        | {"checkpoint": row["checkpoint"] and json.loads(row["checkpoint"])}
        for row in rows
    ]
