"""Releasing the locks that jobs run under. They are taken with the claim."""

from collections.abc import Collection, Sequence
from typing import TypeAlias

from lanes.store.types import Connection

# A lock's name, and the claim that holds it.
Hold: TypeAlias = tuple[str, int]


async def release(connection: Connection, holds: Collection[Hold]) -> None:
    await connection.execute("select lanes.release_locks($1, $2)", *zip(*holds, strict=True))


async def held_by(connection: Connection, node_id: int, tasks: Sequence[str]) -> set[Hold]:
    rows = await connection.fetch(
        "select name, claim from lanes.locks where node_id = $1 and task = any($2)", node_id, tasks
    )
    return {(name, claim) for name, claim in rows}


async def sweep(connection: Connection) -> None:
    await connection.execute("select lanes.sweep_locks()")
