"""Ending attempts, through the fence in `lanes.settle`."""

from collections.abc import Collection, Sequence
from typing import Any

from lanes.store.types import Connection

_SETTLE = f"select lanes.settle({', '.join(f'${number}' for number in range(1, 23))})"


async def settle(connection: Connection, node: str, rows: Sequence[tuple[Any, ...]]) -> list[int]:
    """Each row has one value for each array of `lanes.settle`. Returns the indexes of the refused rows."""
    places = await connection.fetchval(_SETTLE, node, *zip(*rows, strict=True))
    return [place - 1 for place in places]


async def give_back(connection: Connection, claims: Collection[tuple[int, int]]) -> None:
    """Returns claimed jobs that were never started."""
    await settle(connection, "", [(*claim, 0, 0, "waiting", None, False, *[None] * 14) for claim in claims])


async def was_recorded(connection: Connection, claims: Collection[tuple[int, int]]) -> set[tuple[int, int]]:
    """Those that their own node has settled, as it finds after a commit whose answer was lost."""
    rows = await connection.fetch(
        """
        select job_id, claim from unnest($1::bigint[], $2::bigint[]) given (job_id, claim)
        join lanes.attempts using (job_id, claim) where outcome not in ('lost', 'cancelled')
        """,
        *zip(*claims, strict=True),
    )
    return {(job_id, token) for job_id, token in rows}
