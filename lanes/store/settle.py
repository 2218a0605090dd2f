"""Ending attempts, through the fence in `lanes.settle`."""

from collections.abc import Collection, Sequence
from typing import Any

import msgspec

from lanes.store.types import Connection

# The element type of each array of `lanes.settle`. None marks free text.
_ARRAYS = (
    *("int8", "int8", "int4", "int4", "text", "text", "bool", "float8", None, None, None, "float8"),
    *("real", "real", "real", "real", "real", "real", "int8", "int2", "date"),
)
_SETTLE = "select lanes.settle($1, {})".format(
    ", ".join(f"${n}::text::{kind}[]" if kind else f"${n}" for n, kind in enumerate(_ARRAYS, 2))
)

_encode = msgspec.json.Encoder().encode


async def settle(connection: Connection, node: str, rows: Sequence[tuple[Any, ...]]) -> list[int]:
    """Each row has one value for each array of `lanes.settle`. Returns the indexes of the refused rows."""
    places = await connection.fetchval(_SETTLE, node, *map(_array, _ARRAYS, zip(*rows, strict=True)))
    return [place - 1 for place in places]


def _array(kind: str | None, values: tuple[Any, ...]) -> object:
    """asyncpg asks each element whether it is a container, which takes ten times as long as a literal."""
    if values[0] is None and values.count(None) == len(values):
        return None
    return f"{{{_encode(values)[1:-1].decode()}}}" if kind else values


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
