"""Looking at the front of the queue, and taking jobs from it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import asyncpg

from lanes.model.job import State
from lanes.model.routes import is_held_for_window
from lanes.store.types import Connection

# (rank, shortness, id) in the index jobs_ready. Reading from here skips the dead entries that an open
# snapshot, such as a backup's, keeps at the front.
Cursor: TypeAlias = tuple[int, float, int]
FRONT: Cursor = (-(2**63), -math.inf, 0)

_ARGUMENT_BYTES_PER_CLAIM = 8 * 2**20

_PASSING = {None: "", "urgent": "and j.urgent", "urgent-or-overdue": "and (j.urgent or j.overdue > 0)"}

_STREAMS = """
    unnest($1::text[], $2::boolean[], $3::text[], $4::bigint[], $5::float8[], $6::bigint[], $7::integer[])
    with ordinality s (task, estimated, route, rank, shortness, id, most, place)
"""
_FRONT_OF_STREAM = """
    from lanes.jobs j
    where j.state = 'waiting' and j.ready and j.task = s.task collate "C" and j.route = s.route collate "C"
      and (j.estimate is not null) = s.estimated and (j.rank, j.shortness, j.id) >= (s.rank, s.shortness, s.id)
      and (j.id > (select coalesce(max(last_job), 0) from lanes.reservations where task = any($1))
           or j.id not in (select lanes.reserved($1)))
      {passing}
    order by j.rank, j.shortness, j.id
    limit s.most
"""
_UNPAUSED = (
    "not exists (select from lanes.pauses p where (p.kind, p.name) in (('lane', {lane}), ('task', {task})))"
)
_PEEK = f"""
    select s.place::int, h.rank, h.shortness, min(h.id), count(*)::int
    from {_STREAMS}, lateral (select j.rank, j.shortness, j.id {_FRONT_OF_STREAM}) h
    where {_UNPAUSED.format(lane="$8", task="s.task")}
    group by 1, 2, 3 order by 1, 2, 3
"""
_MARK_RUNNING = """
    update lanes.jobs j
    set state = 'running', claim = {claim}, claimed_at = now(), node_id = {node},
        attempt = j.attempt + 1
"""
_CLAIMED = """
    returning j.id, j.claim, j.task, j.key, j.args::text, j.generation, j.attempt, j.failures, j.rank, j.size,
              j.estimate, j.suspect, j.wave, j.night, date_part('epoch', j.run_at),
              date_part('epoch', now() - j.run_at), {killed_at}, j.route, j.is_join
"""
_KILLED_AT = """case when j.attempt > 1 then (
    select max(a.peak_memory) from lanes.attempts a
    where a.job_id = j.id and a.generation = j.generation and a.outcome = 'memory'
) end"""
_NODE_SERVES = "exists (select from lanes.nodes where id = {node} and stopped_at is null and not draining)"
# Of the `locked` jobs, those that fit in one answer, and that nobody has reserved since this statement began.
_TO_BE_HAD = f"""
    from (select *, sum(args_bytes) over (rows unbounded preceding) - args_bytes as before from locked) sized
    where before < {_ARGUMENT_BYTES_PER_CLAIM}
      and id <> all((select lanes.reserved_among(array(select id from locked), $1))::bigint[])
"""
_CLAIM = f"""
    with locked as materialized (
        select h.* from {_STREAMS},
            lateral (select j.ctid, j.id, j.args_bytes {_FRONT_OF_STREAM} for update skip locked) h
        where {_NODE_SERVES.format(node="$8")}
    ), token as materialized (select nextval('lanes.claim_tokens') as claim)
    {_MARK_RUNNING.format(node="$8", claim="(table token)")}
    where j.ctid = any(array(select ctid {_TO_BE_HAD}))
    {_CLAIMED.format(killed_at=_KILLED_AT)}
"""
# It has as few parts as will do, since setting each up is most of what an idle node's claim costs.
_CLAIM_LONE = f"""
    {_MARK_RUNNING.format(node="$1", claim="nextval('lanes.claim_tokens')")}
    where j.ctid = (
        select min(ctid) from (
            select ctid from lanes.jobs where state = 'waiting' and ready and task = $2 and route = ''
            order by estimate is not null, rank, shortness, id limit 2 for update skip locked
        ) front having count(*) = 1
    ) and j.attempt = 0 and lanes.reserved_among(array[j.id], array[j.task]) = '{{}}'
      and {_NODE_SERVES.format(node="$1")} and {_UNPAUSED.format(lane="$3", task="$2")}
    {_CLAIMED.format(killed_at="null::bigint")}
"""
_RESERVE = f"""
    with locked as materialized (
        select h.* from {_STREAMS}, lateral (
            select j.id, j.key, j.args, j.rank, j.shortness, j.size, j.estimate, j.wave, j.night, j.run_at,
                   j.args_bytes, j.generation = 1 and j.attempt = 0 and not j.is_join as untried
            {_FRONT_OF_STREAM} for update skip locked
        ) h
        where {_NODE_SERVES.format(node="$8")}
    ), taken as materialized (select * {_TO_BE_HAD} and untried),
    token as (
        insert into lanes.reservations
        select nextval('lanes.claim_tokens'), $8, now(), max(id), $1[1], array_agg(id)
        from taken having count(*) > 0
        returning claim
    )
    select id, key, args::text, (select claim from token), rank, shortness, size, estimate, wave, night,
           date_part('epoch', run_at), date_part('epoch', now() - run_at)
    from taken
"""
_CLAIM_UNDER_LOCKS = f"""
    with token as materialized (select nextval('lanes.claim_tokens') as claim)
    {_MARK_RUNNING.format(node="$1", claim="(table token)")}
    where j.id = any((select lanes.take_locks($1, claim, $2, $3, $4, $5) from token)::bigint[])
    {_CLAIMED.format(killed_at=_KILLED_AT)}
"""
_READ_FRONT = f"""
    select id, generation, key, args::text, rank, size, estimate, date_part('epoch', now() - since)
    from (
        select h.*, sum(args_bytes) over (rows unbounded preceding) - args_bytes as before
        from {_STREAMS}, lateral (
            select j.id, j.generation, j.key, j.args, j.args_bytes, j.rank, j.size, j.estimate,
                   greatest(j.claimed_at, j.run_at) as since
            {_FRONT_OF_STREAM}
        ) h
    ) sized
    where before < {_ARGUMENT_BYTES_PER_CLAIM}
"""


class Waiting(NamedTuple):
    """A job that is not claimed yet. It has `waited` since it was due, or was dealt to a node."""

    id: int
    generation: int
    key: str
    args: str
    rank: int
    size: float | None
    estimate: float | None
    waited: float


def _columns(wanted: Mapping[Any, int], cursors: Mapping[Any, Cursor]) -> list[Sequence[Any]]:
    return list(zip(*((*stream, *cursors[stream], most) for stream, most in wanted.items()), strict=True))


def _by_hold(
    statement: str, wanted: Mapping[Any, int], passing: str | None
) -> Iterator[tuple[str, dict[Any, int]]]:
    """The statement for the streams that are held and for those that are not. Each needs its own index."""
    for rule in {None, passing}:
        if some := {
            s: n for s, n in wanted.items() if rule == (passing if is_held_for_window(s.route) else None)
        }:
            yield statement.replace("{passing}", _PASSING[rule]), some


async def peek(
    connection: Connection,
    lane: str,
    wanted: Mapping[Any, int],
    cursors: Mapping[Any, Cursor],
    passing: str | None = None,
) -> list[tuple[Any, ...]]:
    """Rows of (stream, rank, shortness, first id, jobs), for like jobs at each stream's front.

    `passing` says what goes while the window is closed.
    """
    heads = []
    for statement, some in _by_hold(_PEEK, wanted, passing):
        streams, rows = list(some), await connection.fetch(statement, *_columns(some, cursors), lane)
        heads += [(streams[place - 1], *head) for place, *head in rows]
    return heads


async def claim(
    connection: Connection,
    node_id: int,
    wanted: Mapping[Any, int],
    cursors: Mapping[Any, Cursor],
    passing: str | None = None,
) -> list[asyncpg.Record]:
    """Takes up to the wanted number from the front of each stream, passing over what others are taking."""
    rows = []
    for statement, some in _by_hold(_CLAIM, wanted, passing):
        rows += await connection.fetch(statement, *_columns(some, cursors), node_id)
    return rows


async def claim_lone(connection: Connection, node_id: int, lane: str, task: str) -> list[asyncpg.Record]:
    """Takes a task's one new job on the ordinary route, if there is no other to choose from."""
    return await connection.fetch(_CLAIM_LONE, node_id, task, lane)


async def reserve(
    connection: Connection, node_id: int, stream: Any, most: int, cursor: Cursor, passing: str | None
) -> list[asyncpg.Record]:
    """Claims the untried ones among the first jobs of a stream, and leaves their rows as they are."""
    ((statement, wanted),) = _by_hold(_RESERVE, {stream: most}, passing)
    return await connection.fetch(statement, *_columns(wanted, {stream: cursor}), node_id)


def place_after(reserved: asyncpg.Record) -> Cursor:
    return reserved["rank"], reserved["shortness"], reserved["id"] + 1


async def firm_up_old(connection: Connection, node_id: int, seconds: float) -> bool:
    """Marks the jobs as running that a node has had reserved for so long. True if it has any others."""
    await connection.execute(
        "select lanes.firm_up_node($1, now() - make_interval(secs => $2))", node_id, seconds
    )
    return bool(
        await connection.fetchval("select count(*) from lanes.reservations where node_id = $1", node_id)
    )


async def read_front(
    connection: Connection, stream: Any, most: int, cursor: Cursor, passing: str | None
) -> list[Waiting]:
    """For jobs whose arguments say where and when they may run."""
    ((statement, wanted),) = _by_hold(_READ_FRONT, {stream: most}, passing)
    return [Waiting(*row) for row in await connection.fetch(statement, *_columns(wanted, {stream: cursor}))]


async def claim_under_locks(
    connection: Connection, node_id: int, most: int, jobs: Sequence[Waiting], locks: Sequence[str]
) -> list[asyncpg.Record]:
    """Takes the first jobs whose locks are free, and blocks those whose locks are not."""
    ids, generations = [job.id for job in jobs], [job.generation for job in jobs]
    return await connection.fetch(_CLAIM_UNDER_LOCKS, node_id, most, ids, generations, locks)


async def claims_of(connection: Connection, node_id: int, tasks: Sequence[str]) -> set[tuple[int, int]]:
    rows = await connection.fetch(
        """
        select id, claim from lanes.jobs where state = 'running' and node_id = $1 and task = any($2)
        union all
        select unnest(jobs), claim from lanes.reservations where node_id = $1 and task = any($2)
        """,
        node_id,
        tasks,
    )
    return {(job_id, token) for job_id, token in rows}


async def mark_start(connection: Connection, job_id: int, token: int, if_cut_off: State | None) -> bool:
    """Records what the node's death would now mean for a job. False if the claim is gone."""
    marked = await connection.fetchval(
        "update lanes.jobs set if_cut_off = $3 where id = $1 and claim = $2 returning true",
        job_id,
        token,
        if_cut_off,
    )
    return bool(marked)
