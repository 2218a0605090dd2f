"""The record of a backfill, and loading its jobs."""

from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import NamedTuple

import asyncpg

from lanes.backfill.request import Request
from lanes.db.errors import cause_of
from lanes.db.types import Connection
from lanes.model.errors import LanesError
from lanes.model.job import EnqueueReport, Job
from lanes.queue import nodes
from lanes.queue.enqueue import batch_text, enqueue_batch

_OPENING_LOCK = 0x6C616E6562
_NEWEST_RERUN = 2**63 - 1
_FIELDS = """id, task, source, digest, total, loaded, new, duplicates, conflicts, replaced, rerun_id, night,
             created_at, cancelled"""
_ENDED_BADLY = "select job_id from lanes.history where is_final and state > 'done'"
# With --replace, a backfill that ended or was cancelled is over: the same command replaces everything anew.
# So is one of an earlier night than $2 that has only failures left.
_UNFINISHED = f"""
    select {_FIELDS} from (select * from lanes.backfills where fingerprint = $1 order by id desc limit 1) b
    where not (rerun_id > 0 and cancelled) and (not reported or loaded < total or exists (
        select from lanes.backfill_members(b.id) member (id)
        where id in (select id from lanes.unfinished)
           or (b.rerun_id = 0 and coalesce(b.night >= $2, true) and id in ({_ENDED_BADLY}))
    ))
"""
# Most are done, and those are found by elimination.
_COUNTS = """
    select coalesce(case when claim is not null then 'running' when u.id is not null then 'waiting' end,
                    bad.state::text, (pruned).state::text, 'done'), u.task, count(*)
    from lanes.backfill_members($1) member (id) left join lanes.unfinished u using (id)
    left join (select job_id as id, state from lanes.history where is_final and state > 'done') bad using (id)
    left join lateral (select pruned from lanes.operations where id = member.id and u.id is null) o on true
    group by 1, 2
"""


@dataclass(frozen=True)
class Backfill:
    id: int
    task: str
    source: str
    digest: str
    total: int
    loaded: int
    new: int
    duplicates: int
    conflicts: int
    replaced: int
    rerun_id: int
    night: date
    created_at: datetime
    cancelled: bool


class Origin(NamedTuple):
    """What a request's jobs are given."""

    backfill: int
    night: date
    rerun_id: int


async def read(connection: Connection, backfill: int) -> Backfill:
    row = await connection.fetchrow(f"select {_FIELDS} from lanes.backfills where id = $1", backfill)
    if row is None:
        raise LanesError(f"There is no backfill {backfill}. `lanes backfills` lists them.")
    return Backfill(*row)


async def newest(connection: Connection, limit: int) -> list[Backfill]:
    rows = await connection.fetch(f"select {_FIELDS} from lanes.backfills order by id desc limit $1", limit)
    return [Backfill(*row) for row in rows]


async def find_unfinished(connection: Connection, request: Request, night: date) -> Backfill | None:
    nightly = request.task.rules.once_per == "window"
    row = await connection.fetchrow(_UNFINISHED, request.fingerprint, night if nightly else None)
    return Backfill(*row) if row else None


async def origin(connection: Connection, request: Request) -> Origin:
    """As it would be if the request began now."""
    night = request.config.window.night_of(await nodes.clock(connection))
    if earlier := await find_unfinished(connection, request, night):
        return Origin(earlier.id, earlier.night, earlier.rerun_id)
    return Origin(0, night, _NEWEST_RERUN if request.replace else 0)


async def begin(connection: Connection, request: Request) -> tuple[Backfill, Backfill | None]:
    """Returns the backfill to load, and if it is an earlier one, that as it was found."""
    night, rows = request.config.window.night_of(await nodes.clock(connection)), request.rows
    async with connection.transaction():
        await connection.execute("select pg_advisory_xact_lock($1)", _OPENING_LOCK)
        if not (earlier := await find_unfinished(connection, request, night)):
            row = await connection.fetchrow(
                f"""insert into lanes.backfills (fingerprint, task, source, digest, total, night, rerun_id)
                    values ($1, $2, $3, $4, $5, $6, case when $7 then nextval('lanes.rerun_ids') else 0 end)
                    returning {_FIELDS}""",
                *(request.fingerprint, request.task.name, rows.source, rows.digest, len(rows)),
                *(night, request.replace),
            )
            return Backfill(*row or ()), None
        await connection.execute(
            "update lanes.backfills set cancelled = false, reported = false where id = $1", earlier.id
        )
        # A query may give other rows by now. They are all offered again, which repeats no work.
        await connection.execute(
            """update lanes.backfills
               set digest = $2, total = $3, loaded = 0, new = 0, duplicates = 0, conflicts = 0, replaced = 0
               where id = $1 and digest <> $2""",
            *(earlier.id, rows.digest, len(rows)),
        )
        return await read(connection, earlier.id), earlier


async def load(
    connection: Connection, backfill: Backfill, jobs: Sequence[Job], end: int
) -> EnqueueReport | None:
    """Enqueues the rows that end at the place `end`, unless they are in. None if the backfill was cancelled."""
    report = EnqueueReport()
    async with connection.transaction():
        ((loaded, digest, cancelled),) = await connection.fetch(
            "select loaded, digest, cancelled from lanes.backfills where id = $1 for update", backfill.id
        )
        if digest != backfill.digest:
            raise LanesError(f"Another command has taken over backfill {backfill.id}, with newer rows.")
        if cancelled:
            return None
        if loaded < end:
            jobs = jobs[loaded - end :]
            report.add(len(jobs), await enqueue_batch(connection, jobs))
            await connection.execute(
                """update lanes.backfills set loaded = $2, new = new + $3, duplicates = duplicates + $4,
                       conflicts = conflicts + $5, replaced = replaced + $6 where id = $1""",
                *(backfill.id, end, report.new, report.duplicates, report.conflicts, report.replaced),
            )
            if end == backfill.total:  # the last rows may all be duplicates, which tell nobody
                await connection.execute("select lanes.announce('', 'after')")
    return report


async def forgotten(connection: Connection, jobs: Sequence[Job]) -> list[Job]:
    """Those of a backfill's loaded jobs whose keys are free again."""
    places = await connection.fetchval(
        """select array(
               select place from unnest($2::text[]) with ordinality g (key, place)
               where not exists (
                   select from lanes.operations where task = $1 and key = g.key collate "C" and generation > 0 offset 0)
           )""",
        jobs[0].task,
        [job.key for job in jobs],
    )
    return [jobs[place - 1] for place in places]


async def restore(connection: Connection, backfill: int, jobs: Sequence[Job]) -> int:
    """Enqueues again those of its loaded jobs that were forgotten, and returns how many."""
    async with connection.transaction():
        cancelled = "select cancelled from lanes.backfills where id = $1 for update"
        if await connection.fetchval(cancelled, backfill) or not (jobs := await forgotten(connection, jobs)):
            return 0
        return len(jobs) - len(await enqueue_batch(connection, jobs))


async def mark_reported(connection: Connection, backfill: int) -> None:
    await connection.execute("update lanes.backfills set reported = true where id = $1", backfill)


async def foresee(connection: Connection, jobs: Sequence[Job]) -> list[tuple[str, bool]]:
    """What enqueuing each job would come to, and whether its key is still to be run."""
    rows = await connection.fetch(
        """
        select case when j.id is null then 'new' when g.rerun_id > j.rerun_id then 'replaced'
                    when lanes.same_args(g.task, j.args, j.args_hash, g.args, g.signature::jsonb) then 'duplicates'
                    else 'conflicts' end,
               j.id is null or exists (select from lanes.unfinished where id = j.id)
        from jsonb_populate_recordset(null::lanes.new_job, $1::text::jsonb) with ordinality g
        left join lateral (
            select * from lanes.operations
            where task = g.task collate "C" and key = g.key collate "C" and generation > 0 limit 1
        ) j on true
        order by g.ordinality
        """,
        batch_text(jobs),
    )
    return [(outcome, unfinished) for outcome, unfinished in rows]


async def has_equal_args(connection: Connection, job: Job, args: bytes) -> bool:
    return bool(
        await connection.fetchval(
            "select lanes.same_args($1, $2::text::jsonb, null, $3::text::jsonb, $4::text::jsonb)",
            *(job.task, args.decode(), bytes(job.args).decode(), job.signature),
        )
    )


async def count_jobs(connection: Connection, backfill: int) -> tuple[Counter[str], set[str]]:
    """Its jobs by state, with their follow-ups and parts, and the tasks that have unfinished ones."""
    states, tasks = Counter[str](), set()
    for state, task, count in await connection.fetch(_COUNTS, backfill):
        states[state] += count
        if state in ("waiting", "running"):
            tasks.add(task)
    return states, tasks


async def query_rows(
    connection: Connection, query: str, check_columns: Callable[[dict[str, str]], None]
) -> AsyncIterator[str]:
    """A user's query, read-only, as one JSON object a row. `check_columns` is given their names and types."""
    statement = f"select to_json(lanes_row.*)::text from (\n{query.strip().rstrip(';')}\n) lanes_row"
    try:
        async with connection.transaction(readonly=True):
            columns = (await connection.prepare(query)).get_attributes()
            names = [column.name for column in columns]
            if twice := [name for name, times in Counter(names).items() if times > 1]:
                raise LanesError(f"--query has several columns named {twice[0]}. Give each a name with AS.")
            check_columns({column.name: column.type.name for column in columns})
            async for row in connection.cursor(statement, prefetch=500):
                yield row[0]
    except (asyncpg.PostgresError, asyncpg.InterfaceError) as error:
        raise LanesError(f"--query: {cause_of(error)}. It must be one SELECT that changes nothing.") from None
