"""What has been learned about the CPU and the memory that tasks take."""

from collections.abc import Mapping

from lanes.db.types import Connection
from lanes.policy.estimates import MEMORY
from lanes.policy.footprints import PEAK_FADE, Footprint


async def load_footprints(connection: Connection) -> dict[str, dict[int, Footprint]]:
    """By task and band."""
    known: dict[str, dict[int, Footprint]] = {}
    rows = await connection.fetch("select task, band, count, compute, seconds, peak from lanes.footprints")
    for task, band, *measured in rows:
        known.setdefault(task, {})[band] = Footprint(*measured)
    return known


async def add_footprints(connection: Connection, recent: Mapping[tuple[str, int], Footprint]) -> None:
    """Merges in the database, so that nodes add to each other's measurements."""
    await connection.execute(
        """
        insert into lanes.footprints as f
        select * from unnest($1::text[], $2::int[], $3::float8[], $4::float8[], $5::float8[], $6::bigint[])
        order by 1, 2
        on conflict (task, band) do update
        set count = least(f.count, $7) + excluded.count,
            compute = (f.compute * least(f.count, $7) + excluded.compute * excluded.count)
                      / (least(f.count, $7) + excluded.count),
            seconds = (f.seconds * least(f.count, $7) + excluded.seconds * excluded.count)
                      / (least(f.count, $7) + excluded.count),
            peak = greatest((f.peak * power($8::float8, least(excluded.count, 10000)))::bigint, excluded.peak)
        """,
        *zip(*((*place, *footprint) for place, footprint in recent.items()), strict=True),
        MEMORY,
        PEAK_FADE,
    )
