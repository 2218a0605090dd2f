"""Deletes finished jobs, so that their keys can be used again."""

from dataclasses import replace

from lanes.db.types import Connection
from lanes.operations.action_report import ActionReport, find_skipped, remark_on_uncertain
from lanes.operations.actions import FORGET, apply
from lanes.operations.job_details import list_jobs
from lanes.operations.selection import Selection


async def forget(connection: Connection, selection: Selection) -> ActionReport:
    skipped = await find_skipped(connection, FORGET, selection)
    changed = await apply(connection, FORGET, selection)
    if await list_jobs(connection, replace(selection, states=FORGET.states_for(selection)), 1):
        remark = "Jobs that an unfinished job waits for were kept. Cancel that job to forget them."
        return ActionReport(changed, skipped, remark)
    return ActionReport(changed, skipped, await remark_on_uncertain(connection, selection))
