"""Which jobs are stale, and why. See db/functions/stale.sql."""

from collections.abc import Sequence
from dataclasses import dataclass

from lanes.db.types import Connection
from lanes.model.units import counted

MEND = "lanes rerun --stale"

_NAMED = 5
# Its own marks. Without any, the stale jobs that it waited for or was returned by.
_REASONS = f"""
    with marks as (
        select cause from lanes.outdated o, lanes.if_begun(job_id) j
        where job_id = $1 and (o.generation, o.attempt) = (j.generation, j.attempt)
    ), stale as materialized (
        select id from lanes.stale_jobs() id where not exists (table marks)
    ), reasons (id, is_stale) as (
        select cause, false from marks
        union
        (select id, true from stale
         intersect
         select unnest(array[e.upstream, f.id]), true from lanes.edges e, lanes.end_of(e.upstream, e.kind) f
         where downstream = $1 and kind <> 'rerun')
        union
        (select id, true from stale intersect select id, true from lanes.parents_of($1))
    )
    select r.id, o.task, o.key, is_stale from (select * from reasons order by id limit {_NAMED}) r
    left join lateral (select task, key from lanes.operations where id = r.id offset 0) o on true order by r.id
"""


@dataclass(frozen=True)
class Reason:
    """A job whose result has changed since the stale one began, or that `is_stale` itself."""

    id: int
    task: str | None
    key: str | None
    is_stale: bool

    def describe(self) -> str:
        name = f"job {self.id}" + (f" ({self.task} {self.key!r})" if self.task else "")
        if self.is_stale:
            return f"it comes after {name}, which is stale"
        return f"{name} has ended or been replaced since it began"


async def count_by_task(connection: Connection) -> dict[str, int]:
    rows = await connection.fetch(
        "select (select task from lanes.operations where id = job), count(*) from lanes.stale_jobs() job group by 1"
    )
    return {row[0]: row[1] for row in rows}


async def stale_among(connection: Connection, jobs: Sequence[int]) -> set[int]:
    rows = await connection.fetch("select unnest($1::bigint[]) intersect select lanes.stale_jobs()", jobs)
    return {row[0] for row in rows}


async def stale_reasons(connection: Connection, job_id: int) -> list[Reason]:
    """The first few, for a job that is stale."""
    return [Reason(*row) for row in await connection.fetch(_REASONS, job_id)]


async def count_stale(connection: Connection, apart_from: Sequence[int] = ()) -> int:
    count: int = await connection.fetchval(
        "select count(*) from (select lanes.stale_jobs() except select unnest($1::bigint[])) stale",
        apart_from,
    )
    return count


async def count_stale_after(connection: Connection, jobs: Sequence[int]) -> int:
    """How many jobs have run without these, and will be stale when these are done."""
    count: int = await connection.fetchval("select count(*) from lanes.run_without($1)", jobs)
    return count


def describe_stale(count: int, once: str | None = None) -> str | None:
    if not count:
        return None
    verb, pronoun = ("is", "it") if count == 1 else ("are", "them")
    state = f"will be stale once {once}" if once else f"{verb} stale"
    return f"{counted(count, 'job')} {state}. `{MEND}` runs {pronoun} again."
