"""Names the jobs that a backfill waits for, and that are not its own."""

from typing import NamedTuple

from lanes.db.types import Connection
from lanes.model.units import counted

# Only those at the head of a chain.
_FIRST = """
    with members as materialized (select id from lanes.backfill_members($1) member (id)), outside as (
        select id from lanes.upstream_closure(array(
            select id from members join lanes.unfinished using (id) where waits_for = 'upstream'
        ))
        except table members
    )
    select id, task, (select key from lanes.operations where id = o.id), backfill, outlook = 'later', count(*) over ()
    from outside join lanes.outlook o using (id) where outlook not in ('upstream', 'blocked') order by id limit 1
"""


class Outside(NamedTuple):
    """The first of `jobs`."""

    id: int
    task: str
    key: str
    backfill: int | None
    is_delayed: bool
    jobs: int

    def describe(self) -> str:
        owner = "the night" if self.backfill is None else f"backfill {self.backfill}"
        delay = ", which is not due yet" if self.is_delayed else ""
        others = f", and for {counted(self.jobs - 1, 'other')}" if self.jobs > 1 else ""
        return f"This backfill waits for job {self.id} ({self.task} {self.key!r}) of {owner}{delay}{others}."


async def first_outside(connection: Connection, backfill: int) -> Outside | None:
    row = await connection.fetchrow(_FIRST, backfill)
    return Outside(*row) if row else None
