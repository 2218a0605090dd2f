"""What has been learned about how long tasks take."""

from collections.abc import Sequence
from typing import TypeAlias

from lanes.db.types import Connection

# (task, band, jobs, mean size, mean seconds)
BandRow: TypeAlias = tuple[str, int, float, float | None, float]


async def load_bands(connection: Connection) -> list[BandRow]:
    rows = await connection.fetch("select task, band, count, size, seconds from lanes.durations")
    return [(task, band, jobs, size, seconds) for task, band, jobs, size, seconds in rows]


async def add_bands(connection: Connection, recent: Sequence[BandRow], memory: int) -> None:
    """Blends in the database, so that nodes add to each other's measurements."""
    await connection.execute(
        """
        insert into lanes.durations as d
        select * from unnest($1::text[], $2::int[], $3::float8[], $4::float8[], $5::float8[]) order by 1, 2
        on conflict (task, band) do update
        set count = least(d.count, $6) + excluded.count,
            size = (d.size * least(d.count, $6) + excluded.size * excluded.count)
                   / (least(d.count, $6) + excluded.count),
            seconds = (d.seconds * least(d.count, $6) + excluded.seconds * excluded.count)
                      / (least(d.count, $6) + excluded.count)
        """,
        *zip(*recent, strict=True),
        memory,
    )
