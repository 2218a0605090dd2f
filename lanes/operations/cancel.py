"""Cancels waiting and running jobs. The nodes stop those that run, in execution/claiming/reconciler.py."""

from collections import Counter
from dataclasses import replace

from lanes.db.types import Connection
from lanes.model.job import State
from lanes.model.units import counted
from lanes.operations.action_report import ActionReport, find_skipped
from lanes.operations.actions import CANCEL, apply
from lanes.operations.selection import Selection
from lanes.queue import backfills


async def cancel(connection: Connection, selection: Selection) -> ActionReport:
    skipped = await find_skipped(connection, CANCEL, selection)
    if selection.backfill:
        changed = await _cancel_in_backfill(connection, selection, selection.backfill)
    else:
        changed = await apply(connection, CANCEL, selection)
    cut_off = changed["uncertain"]
    remark = f"Now uncertain: {counted(cut_off, 'at-most-once job')} that had begun." if cut_off else None
    return ActionReport(changed, skipped, remark)


async def _cancel_in_backfill(connection: Connection, selection: Selection, backfill: int) -> Counter[State]:
    if whole := selection == Selection(backfill=backfill):
        await backfills.call_off(connection, backfill)
    changed: Counter[State] = Counter()
    # Jobs that end meanwhile may bring follow-ups.
    while more := await apply(connection, CANCEL, replace(selection, unshared=whole)):
        changed += more
    return changed
