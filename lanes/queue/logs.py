"""Saves attempts' logs."""

from collections.abc import Sequence

from lanes.db.types import Connection
from lanes.host.attempt_log import Changes


async def save_logs(connection: Connection, logs: Sequence[Changes]) -> None:
    attempts = [(*each.key, each.dropped.start, each.dropped.stop) for each in logs]
    rows = [
        (place, row.start, row.logged_at, row.level, row.logger, row.text)
        for place, each in enumerate(logs, 1)
        for row in each.rows
    ]
    await connection.execute(
        "select lanes.save_logs($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)",
        *zip(*attempts, strict=True),
        *zip(*rows, strict=True),
    )
