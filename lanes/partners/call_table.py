"""The record of a job's partner calls."""

from collections.abc import Iterable
from time import monotonic

from lanes.db.types import Connection
from lanes.model.context import Context
from lanes.policy.idempotency_keys import Call


async def read(connection: Connection, job: Context) -> list[Call]:
    """Without those before its checkpoint, which stay on record until the job is next claimed."""
    rows = await connection.fetch(
        """select key, name, path, address, body, label, state, date_part('epoch', now() - sent_at)
           from lanes.calls where job_id = $1 and generation = $2 and coalesce(step >= $3, true)
           order by place""",
        job.job_id,
        job.generation,
        job._checkpoints_at_start,
    )
    now, recorded = monotonic(), []
    for *fields, age in rows:
        recorded.append(call := Call(*fields))
        call.sent_at = None if age is None else now - age
    return recorded


async def write(connection: Connection, calls: Iterable[tuple[Context, Call]]) -> set[tuple[int, int, str]]:
    """Returns the job, attempt and key of those that it took. It refuses an attempt that another has followed."""
    written = await connection.fetch(
        """
        with given as (
            select g.* from unnest($1::int8[], $2::int4[], $3::int4[], $4::text[], $5::text[], $6::text[],
                                   $7::text[], $8::text[], $9::text[], $10::text[], $11::float8[], $12::int8[])
                with ordinality g (job_id, generation, attempt, key, name, path, address, body, label, state, age,
                                   step, place)
            join lanes.jobs j on j.id = g.job_id and j.generation = g.generation and j.attempt <= g.attempt
        ), last as (
            select distinct on (job_id, key) * from given order by job_id, key, attempt desc, place desc
        ), written as (
            insert into lanes.calls as c
                (job_id, generation, key, name, path, address, body, label, state, step, sent_at)
            select job_id, generation, key, name, path, address, body, label, state, step,
                   now() - make_interval(secs => age)
            from last order by place
            on conflict (job_id, key) do update
            set name = excluded.name, path = excluded.path, body = excluded.body, label = excluded.label,
                state = excluded.state, step = excluded.step,
                sent_at = case when excluded.sent_at is not null then least(c.sent_at, excluded.sent_at) end
            where c.body = excluded.body or excluded.name is not null or c.state = 'unsent'
            returning job_id, key
        )
        select job_id, attempt, key from written join last using (job_id, key)
        """,
        *zip(*(_row(job, call) for job, call in calls), strict=True),
    )
    return {(job_id, attempt, key) for job_id, attempt, key in written}


def _row(job: Context, call: Call) -> tuple[object, ...]:
    """A call that is under way is written as it must be read if the node dies."""
    state = "lost" if call.sending else call.state
    age = None if call.sent_at is None else monotonic() - call.sent_at
    return (
        job.job_id, job.generation, job.attempt,
        call.key, call.name, call.path, call.address, call.body, call.label, state, age, call.step,
    )  # fmt: skip
