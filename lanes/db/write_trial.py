"""Finds how many sessions can write at once before more of them stop helping."""

import asyncio
import os
from contextlib import AsyncExitStack
from time import monotonic
from typing import NamedTuple

from lanes.db.connect import connected
from lanes.db.types import Connection
from lanes.model.errors import DatabaseUnavailable

_SESSIONS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
_ROWS_A_COMMIT = 200
# The fewest sessions that come this close to the best rate are enough.
_ENOUGH = 0.9
_UPSERT = f"""
    insert into {{table}} as t select n, md5(n::text) from generate_series($1::bigint, $1 + {_ROWS_A_COMMIT - 1}) n
    on conflict (id) do update set body = excluded.body
"""


class Step(NamedTuple):
    sessions: int
    rows_per_second: float
    commit_seconds: float


def enough_sessions(steps: list[Step]) -> int:
    best = max(step.rows_per_second for step in steps)
    return next(step.sessions for step in steps if step.rows_per_second >= _ENOUGH * best)


async def try_sessions(connection: Connection, url: str, seconds: float) -> list[Step]:
    """On a scratch table, which is dropped. It takes at most half of the server's free connections."""
    table = f"lanes.write_trial_{os.urandom(4).hex()}"
    free = await connection.fetchval(
        "select current_setting('max_connections')::int - (select sum(numbackends) from pg_stat_database)"
    )
    steps: list[Step] = []
    sessions: list[Connection] = []
    async with AsyncExitStack() as resources:
        await connection.execute(f"create table {table} (id bigint primary key, body text not null)")
        resources.push_async_callback(connection.execute, f"drop table {table}")
        for count in (count for count in _SESSIONS if count <= max(1, free // 2)):
            try:
                while len(sessions) < count:
                    sessions.append(await resources.enter_async_context(connected(url, "write trial")))
            except DatabaseUnavailable:
                if not steps:
                    raise
                break
            await connection.execute(f"truncate {table}")
            began = monotonic()
            writers = (
                _write(session, table, place, began + seconds) for place, session in enumerate(sessions)
            )
            commits, took = sum(await asyncio.gather(*writers)), monotonic() - began
            steps.append(Step(count, commits * _ROWS_A_COMMIT / took, took * count / commits))
            if len(steps) - [step.sessions for step in steps].index(enough_sessions(steps)) > 3:
                break
    return steps


async def _write(session: Connection, table: str, place: int, until: float) -> int:
    commits = 0
    while not commits or monotonic() < until:
        await session.execute(_UPSERT.format(table=table), (place << 40) + commits * _ROWS_A_COMMIT)
        commits += 1
    return commits
