"""Runs failed, cancelled or uncertain jobs again."""

from lanes.db.types import Connection
from lanes.operations.action_report import ActionReport, find_skipped, remark_on_uncertain
from lanes.operations.actions import RETRY, apply
from lanes.operations.selection import Selection


async def retry(connection: Connection, selection: Selection) -> ActionReport:
    skipped = await find_skipped(connection, RETRY, selection)
    changed = await apply(connection, RETRY, selection)
    return ActionReport(changed, skipped, await remark_on_uncertain(connection, selection))
