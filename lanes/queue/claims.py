"""Looking at the front of the waiting line, and claiming jobs from it."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import asyncpg

from lanes.db.types import Connection
from lanes.model.job import State
from lanes.model.streams import Cursor, Stream

FRONT: Cursor = (-(2**63), -math.inf, 0)
ANY_RANK = 2**63 - 1

_UNCLAIMED = "from lanes.unfinished u where u.waits_for = 'place' and u.claim is null"
_FIRST = f"""
    select u.task, stream, path is not null, urgent, overdue > 0 and not urgent, sampled, backfill, node, pinned,
           rank, shortness, id, size, estimate, greatest(claimed_at, run_at)
    {_UNCLAIMED} and {{}} order by stream, rank, shortness, id limit 1
"""
# One probe of the index for each task, and one for each stream.
_STREAMS = f"""
    with recursive found (task, stream, in_graph, urgent, overdue, sampled, backfill, node, pinned, rank, shortness,
                          id, size, estimate, since) as (
        select first.* from unnest($1::text[]) given, lateral ({_FIRST.format('u.task = given collate "C"')}) first
        where not exists (select from lanes.pauses where (kind, name) in (('lane', $2), ('task', given)))
        union all
        select next.* from found f, lateral ({_FIRST.format("u.task = f.task and stream > f.stream")}) next
    )
    select *, date_part('epoch', now() - since) from found
"""
# Reading from a cursor skips the dead entries that an open snapshot, such as a backup's, keeps at the front.
_FROM_CURSORS = f"""
    unnest($1::text[], $2::text[], $3::bigint[], $4::float8[], $5::bigint[], $6::integer[])
        with ordinality s (task, stream, rank, shortness, id, most, place),
    lateral (
        select u.* {_UNCLAIMED} and u.task = s.task collate "C" and u.stream = s.stream collate "C"
          and (u.rank, u.shortness, u.id) >= (s.rank, s.shortness, s.id)
        order by u.rank, u.shortness, u.id limit s.most
    ) u
"""
_PEEK = f"""
    select s.place::int, u.rank, u.shortness, min(u.id), max(u.id), count(*)::int, max(u.size), max(u.estimate)
    from {_FROM_CURSORS} group by 1, 2, 3 order by 1, 2, 3
"""
_READ_FRONT = f"""
    select u.id, u.generation, key, args::text, rank, u.size, u.estimate,
           date_part('epoch', now() - greatest(claimed_at, u.run_at))
    from (select u.*, sum(args_bytes) over (rows unbounded preceding) - args_bytes as before from {_FROM_CURSORS}) u,
         lateral (select key, args from lanes.operations where id = u.id offset 0) o
    where before < {8 * 2**20}
"""


class Found(NamedTuple):
    """A stream's first job. It has `waited` since it was due, or was assigned to a node."""

    cursor: Cursor
    waited: float
    size: float | None = None
    estimate: float | None = None


class Alike(NamedTuple):
    """Neighbours in a stream that differ only in age."""

    rank: int
    shortness: float
    first_id: int
    last_id: int
    jobs: int
    size: float | None
    estimate: float | None


class Waiting(NamedTuple):
    id: int
    generation: int
    key: str
    args: str
    rank: int
    size: float | None
    estimate: float | None
    waited: float


class Want(NamedTuple):
    """What to take from a stream."""

    cursor: Cursor
    last_rank: int
    jobs: int


async def find_streams(connection: Connection, lane: str, tasks: Collection[str]) -> dict[Stream, Found]:
    """Those that have a job to claim, and are not paused."""
    rows = await connection.fetch(_STREAMS, list(tasks), lane)
    return {Stream(*row[:9]): Found(row[9:12], row[15], *row[12:14]) for row in rows}


async def peek(
    connection: Connection, wanted: Mapping[Stream, tuple[Cursor, int]]
) -> dict[Stream, list[Alike]]:
    streams = list(wanted)
    found: dict[Stream, list[Alike]] = {stream: [] for stream in streams}
    for place, *alike in await connection.fetch(_PEEK, *_columns(wanted)):
        found[streams[place - 1]].append(Alike(*alike))
    return found


async def read_front(connection: Connection, stream: Stream, cursor: Cursor, most: int) -> list[Waiting]:
    """For jobs whose arguments say where and when they may run."""
    return [Waiting(*row) for row in await connection.fetch(_READ_FRONT, *_columns({stream: (cursor, most)}))]


async def claim(
    connection: Connection, node_id: int, lane: str, wanted: Mapping[Stream, Want]
) -> list[asyncpg.Record]:
    """Rows of the type `lanes.claimed_job`."""
    rows = ((stream.task, stream.key, *cursor, *rest) for stream, (cursor, *rest) in wanted.items())
    return await connection.fetch(
        "select * from lanes.claim($1, $2, $3, $4, $5, $6, $7, $8, $9)",
        node_id,
        lane,
        *zip(*rows, strict=True),
    )


async def claim_with_locks(
    connection: Connection, node_id: int, lane: str, most: int, jobs: Sequence[Waiting], locks: Sequence[str]
) -> list[asyncpg.Record]:
    """Takes the first jobs whose locks are free, and blocks those whose locks are not."""
    ids, generations = [job.id for job in jobs], [job.generation for job in jobs]
    statement = "select * from lanes.claim_with_locks($1, $2, $3, $4, $5, $6)"
    return await connection.fetch(statement, node_id, lane, most, ids, generations, locks)


async def held_by(connection: Connection, node_id: int) -> set[tuple[int, int]]:
    """Each job's id and claim. It reads the whole line, since no index holds the claims."""
    rows = await connection.fetch("select id, claim from lanes.unfinished where node_id = $1", node_id)
    return {(job_id, token) for job_id, token in rows}


async def mark_start(connection: Connection, job_id: int, token: int, if_cut_off: State | None) -> bool:
    """Records what the node's death would now mean for a job. False if the claim is gone."""
    statement = "update lanes.unfinished set if_cut_off = $3 where id = $1 and claim = $2 returning true"
    return bool(await connection.fetchval(statement, job_id, token, if_cut_off))


def _columns(wanted: Mapping[Stream, tuple[Cursor, int]]) -> list[Sequence[Any]]:
    return list(zip(*((s.task, s.key, *cursor, most) for s, (cursor, most) in wanted.items()), strict=True))
