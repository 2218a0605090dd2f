"""The record of a job's partner calls."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from lanes.db.types import Connection


class Row(NamedTuple):
    job_id: int
    generation: int
    attempt: int
    key: str
    name: str | None
    path: str
    address: str
    body: str
    label: str
    state: str
    # Seconds since the first sending that may have been applied.
    age: float | None


async def read(connection: Connection, job_id: int, generation: int) -> list[tuple[Any, ...]]:
    """The fields of a `Row` from the key on."""
    rows = await connection.fetch(
        """select key, name, path, address, body, label, state, date_part('epoch', now() - sent_at)
           from lanes.calls where job_id = $1 and generation = $2 order by place""",
        job_id,
        generation,
    )
    return [tuple(row) for row in rows]


async def write(connection: Connection, rows: Sequence[Row]) -> set[tuple[int, int, str]]:
    """Returns the job, attempt and key of those that it took. It refuses an attempt that another has followed."""
    written = await connection.fetch(
        """
        with given as (
            select g.* from unnest($1::int8[], $2::int4[], $3::int4[], $4::text[], $5::text[], $6::text[],
                                   $7::text[], $8::text[], $9::text[], $10::text[], $11::float8[]) with ordinality
                 g (job_id, generation, attempt, key, name, path, address, body, label, state, age, place)
            join lanes.jobs j on j.id = g.job_id and j.generation = g.generation and j.attempt <= g.attempt
        ), last as (
            select distinct on (job_id, key) * from given order by job_id, key, attempt desc, place desc
        ), written as (
            insert into lanes.calls as c (job_id, generation, key, name, path, address, body, label, state, sent_at)
            select job_id, generation, key, name, path, address, body, label, state,
                   now() - make_interval(secs => age)
            from last order by place
            on conflict (job_id, key) do update
            set name = excluded.name, path = excluded.path, body = excluded.body, label = excluded.label,
                state = excluded.state,
                sent_at = case when excluded.sent_at is not null then least(c.sent_at, excluded.sent_at) end
            where c.body = excluded.body or excluded.name is not null or c.state = 'unsent'
            returning job_id, key
        )
        select job_id, attempt, key from written join last using (job_id, key)
        """,
        *zip(*rows, strict=True),
    )
    return {(job_id, attempt, key) for job_id, attempt, key in written}
