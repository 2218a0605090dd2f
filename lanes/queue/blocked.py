"""Says what holds up the jobs that wait for others."""

from dataclasses import dataclass
from typing import Any

from lanes.db.types import Connection

_BLOCKED = """
    select u.id, u.task, (select key from lanes.operations where id = u.id), cause,
           coalesce(j.state::text, 'missing'), j.error
    from lanes.unfinished u, lanes.root_cause(u.id) cause
    left join lateral (select * from lanes.jobs where id = cause) j on true
    where u.waits_for = 'blocked' and u.claim is null and ($1::bigint is null or u.id = $1)
    order by u.id
"""


@dataclass(frozen=True)
class Blocked:
    id: int
    task: str
    key: str
    part: int
    part_state: str
    part_error: str | None

    def describe(self) -> str:
        error = f" ({self.part_error[:100]})" if self.part_error else ""
        return (
            f"Job {self.id} ({self.task} {self.key!r}) is blocked: its part {self.part} is {self.part_state}{error}. "
            f"`lanes retry {self.part}` runs it again."
        )


async def count_waiting(connection: Connection) -> int:
    waiting = (
        "select count(*) from lanes.unfinished where waits_for in ('upstream', 'blocked') and claim is null"
    )
    return int(await connection.fetchval(waiting))


async def blocked(connection: Connection, job_id: int | None = None) -> list[Blocked]:
    return [Blocked(*row) for row in await connection.fetch(_BLOCKED, job_id)]


async def relations(connection: Connection, job_id: int) -> dict[str, Any]:
    """A job's place in its graph, for `lanes show`."""
    counts = await connection.fetch(
        """select up.state, count(*) from lanes.edges e, lanes.upstream_of(e.upstream, e.kind, e.waived) up
           where downstream = $1 and kind <> 'rerun' group by 1 order by 1""",
        job_id,
    )
    return {
        "parts": {row[0]: row[1] for row in counts},
        "part_of": await connection.fetchval(
            "select array(select distinct downstream from lanes.edges where upstream = $1)", job_id
        ),
        "joined_by": await connection.fetchval("select nullif(lanes.final_job($1), $1)", job_id),
        "blocked": next(iter(await blocked(connection, job_id)), None),
    }
