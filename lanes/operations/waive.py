"""Lets waiting jobs go on without the upstream jobs that are missing or have ended badly."""

from lanes.db.types import Connection
from lanes.operations.action_report import ActionReport, find_skipped
from lanes.operations.actions import WAIVE, apply
from lanes.operations.selection import Selection


async def waive(connection: Connection, selection: Selection) -> ActionReport:
    skipped = await find_skipped(connection, WAIVE, selection)
    return ActionReport(await apply(connection, WAIVE, selection), skipped, None)
