"""Releasing the locks that jobs run under. They are taken with the claim."""

from collections.abc import Collection, Sequence
from typing import TypeAlias

from lanes.db.types import Connection

# A lock's name, and the claim that holds it.
Hold: TypeAlias = tuple[str, int]


async def release(connection: Connection, holds: Collection[Hold]) -> None:
    await connection.execute("select lanes.release_locks($1, $2)", *zip(*holds, strict=True))


async def held_by(connection: Connection, node_id: int, tasks: Sequence[str]) -> set[Hold]:
    rows = await connection.fetch(
        "select name, claim from lanes.locks where node_id = $1 and task = any($2)", node_id, tasks
    )
    return {(name, claim) for name, claim in rows}


async def sweep(connection: Connection) -> list[tuple[str, str, str]]:
    """Returns a sample of the jobs that waited for a free lock: the task, the lock and the arguments."""
    return [tuple(row) for row in await connection.fetch("select * from lanes.sweep_locks()")]


async def unblock_task(connection: Connection, task: str) -> None:
    """Those of its jobs whose locks are still taken will be blocked again."""
    await connection.execute(
        """
        update lanes.unfinished set waits_for = 'place', lock = null
        where id = any(array(
            select id from lanes.unfinished where waits_for = 'lock' and task = $1
            for update skip locked
        ))
        """,
        task,
    )
    await connection.execute("select lanes.announce($1)", task)
