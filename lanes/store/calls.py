"""The record of a job's partner calls."""

from collections.abc import Sequence

from lanes.store.types import Connection


async def read(connection: Connection, job_id: int) -> list[tuple[str, ...]]:
    rows = await connection.fetch(
        "select address, key, body, unstamped from lanes.calls where job_id = $1 order by place", job_id
    )
    return [tuple(row) for row in rows]


async def add(connection: Connection, job_id: int, calls: Sequence[tuple[str, ...]]) -> None:
    await connection.execute(
        """insert into lanes.calls (job_id, address, key, body, unstamped)
           select $1, * from unnest($2::text[], $3::text[], $4::text[], $5::text[]) on conflict do nothing""",
        job_id,
        *zip(*calls, strict=True),
    )
