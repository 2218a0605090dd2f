"""Runs failed, cancelled or uncertain jobs again, and releases waiting ones from their back-off."""

from lanes.db.types import Connection
from lanes.operations.action_report import ActionReport, find_skipped, remark_on_uncertain
from lanes.operations.actions import RETRY, apply
from lanes.operations.selection import Selection
from lanes.operations.stale import count_stale_after, describe_stale


async def retry(connection: Connection, selection: Selection) -> ActionReport:
    skipped = await find_skipped(connection, RETRY, selection)
    condition, parameters = selection.condition(RETRY.states_for(selection), pruned=False)
    chosen = await connection.fetchval(
        f"select array(select id from lanes.jobs where {condition} and not ({RETRY.spares}))", *parameters
    )
    stale = await count_stale_after(connection, chosen)
    changed = await apply(connection, RETRY, selection)
    remarks = (
        describe_stale(stale, once="the retried jobs are done"),
        await remark_on_uncertain(connection, selection),
    )
    return ActionReport(changed, skipped, "\n".join(filter(None, remarks)) or None)
