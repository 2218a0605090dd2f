"""Joins: letting them go, handing them their parts, and saying what blocks them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lanes.db.types import Connection
from lanes.model.split import JOINED_RESULT_BYTES

_PRUNED = "was pruned before this split named it. Enqueue that part with replace, then retry this job."
_TOO_LARGE = (
    f"is withheld, because the parts' results are over {JOINED_RESULT_BYTES // 2**20} MiB together. "
    "Let the parts write to a table, and read that."
)
_PARTS = f"""
    select j.id, parts.*
    from lanes.unfinished j, lateral (
        select coalesce(bool_or(holds), false), coalesce(json_agg(json_build_array(
                   task, key, state, error, case when j.args_bytes <= {JOINED_RESULT_BYTES} then result end,
                   case when pruned and state = 'done' then $2
                        when j.args_bytes > {JOINED_RESULT_BYTES} and result is not null then $3 end
               ) order by place), '[]')::text
        from lanes.part_ends where join_id = j.id
    ) parts
    where j.id = any($1::bigint[])
"""
_BLOCKED = """
    select j.id, j.task, (select key from lanes.operations where id = j.id), cause.*
    from lanes.unfinished j, lateral (
        select id, state, error, count(*) over () from lanes.part_ends
        where join_id = j.id and holds and ended order by place limit 1
    ) cause
    where j.waits_for = 'upstream' and j.claim is null and ($1::bigint is null or j.id = $1)
    order by j.id
"""


@dataclass(frozen=True)
class Blocked:
    """A join, and the first of the `parts` that ended badly."""

    id: int
    task: str
    key: str
    part: int
    part_state: str
    part_error: str | None
    parts: int

    def describe(self) -> str:
        if self.part_state == "forgotten":
            cause, mend = "was forgotten", "Enqueue the job that split with --replace"
        else:
            error = f" ({self.part_error[:100]})" if self.part_error else ""
            cause, mend = f"is {self.part_state}{error}", f"`lanes retry {self.part}` runs it again"
        more = f", and {self.parts - 1:,} more ended badly" if self.parts > 1 else ""
        return f"Job {self.id} ({self.task} {self.key!r}) is blocked: its part {self.part} {cause}{more}. {mend}."


async def release(connection: Connection) -> int:
    """Returns how many joins still wait."""
    return int(await connection.fetchval("select lanes.release_joins()"))


async def count_waiting(connection: Connection) -> int:
    return int(
        await connection.fetchval(
            "select count(*) from lanes.unfinished where waits_for = 'upstream' and claim is null"
        )
    )


async def read_parts(connection: Connection, claimed: Sequence[int]) -> dict[int, str]:
    """Each claimed join's parts, as JSON. A join is left out if a part was reopened since its release.

    Such a join is marked to wait again, and its claim must be given back.
    """
    rows = await connection.fetch(_PARTS, claimed, _PRUNED, _TOO_LARGE)
    if early := [job_id for job_id, held, _ in rows if held]:
        await connection.execute(
            "update lanes.unfinished set waits_for = 'upstream' where id = any($1)", early
        )
    return {job_id: parts for job_id, held, parts in rows if not held}


async def blocked(connection: Connection, job_id: int | None = None) -> list[Blocked]:
    return [Blocked(*row) for row in await connection.fetch(_BLOCKED, job_id)]


async def relations(connection: Connection, job_id: int) -> dict[str, Any]:
    """A job's place in splits, for `lanes show`."""
    counts = await connection.fetch(
        "select state, count(*) from lanes.part_ends where join_id = $1 group by 1 order by 1", job_id
    )
    return {
        "parts": {row[0]: row[1] for row in counts},
        "part_of": await connection.fetchval(
            "select array(select distinct join_id from lanes.parts where job_id = $1)", job_id
        ),
        "joined_by": await connection.fetchval("select nullif(lanes.final_job($1), $1)", job_id),
        "blocked": next(iter(await blocked(connection, job_id)), None),
    }
