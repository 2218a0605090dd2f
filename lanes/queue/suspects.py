"""The jobs that were running at repeated deaths of a node."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from lanes.db.types import Connection
from lanes.model.units import counted

_GROUPS = """
    select min(width), count(*), (array_agg(array[id::text, task, key] order by width, id))[1:1]
    from lanes.suspects, lateral (
        select id, task, key from lanes.unfinished join lanes.operations using (id, task)
        where id = job_id and suspect offset 0
    ) j
    group by case when width = 0 then id end order by 1, min(id)
"""


class Suspicion(NamedTuple):
    """As in the table `lanes.suspects`."""

    width: int
    probation: float


@dataclass(frozen=True)
class Suspects:
    """One job that must run alone, or all the others with the narrowest width among them and its job."""

    width: int
    jobs: int
    id: int
    task: str
    key: str

    def describe(self) -> str:
        job = f"{self.id} ({self.task} {self.key!r})"
        if not self.width:
            return (
                f"Job {job} is suspected of killing its node. It starts when the node can be emptied for it, "
                "and is charged if the node dies again."
            )
        return (
            f"A node has died more than once while running the same {counted(self.jobs, 'job')}, such as job {job}. "
            f"To find the cause, they now run as few as {self.width:,} at a time. Other jobs run as usual."
        )


class Culprit(NamedTuple):
    id: int
    task: str
    key: str
    attempt: int
    state: str
    error: str


async def of_jobs(connection: Connection, ids: Collection[int]) -> dict[int, Suspicion]:
    rows = await connection.fetch(
        "select job_id, width, probation from lanes.suspects where job_id = any($1::bigint[])", ids
    )
    return {job_id: Suspicion(width, probation) for job_id, width, probation in rows}


async def let_in(connection: Connection, jobs: Collection[tuple[int, int, float]]) -> None:
    """Takes each job's id, claim and back-off. A death counts only against the suspects that were let in."""
    await connection.execute(
        """update lanes.suspects set claim = given.claim, backoff = given.backoff
           from unnest($1::bigint[], $2::bigint[], $3::float8[]) given (id, claim, backoff) where job_id = id""",
        *zip(*jobs, strict=True),
    )


async def groups(connection: Connection) -> list[Suspects]:
    return [
        Suspects(width, jobs, int(job_id), task, key)
        for width, jobs, ((job_id, task, key),) in await connection.fetch(_GROUPS)
    ]


async def culprits(connection: Connection, dead_node: int) -> list[Culprit]:
    """The jobs that were charged for this node's death."""
    rows = await connection.fetch(
        """
        select o.id, o.task, o.key, h.number, h.state::text, h.error
        from lanes.suspects s join lanes.operations o on o.id = s.job_id
        join lanes.history h on (h.job_id, h.claim) = (s.job_id, s.claim)
        where s.lost_on = $1 and h.outcome = 'lost' and h.charged and s.width = 0
        """,
        dead_node,
    )
    return [Culprit(*row) for row in rows]
