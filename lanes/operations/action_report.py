"""What came of a retry, a cancel or a forget, for a command or a page to show."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from lanes.db.types import Connection
from lanes.model.job import State
from lanes.operations.actions import Action
from lanes.operations.job_details import list_jobs
from lanes.operations.selection import Selection


class ActionReport(NamedTuple):
    changed: Counter[State]
    # Why each job that was named by id could not be acted on.
    skipped: dict[int, str]
    remark: str | None


async def find_skipped(connection: Connection, action: Action, selection: Selection) -> dict[int, str]:
    """Call it before acting."""
    if not selection.ids:
        return {}
    count = len(selection.ids)
    named = {job["id"]: job for job in await list_jobs(connection, Selection(ids=selection.ids), count)}
    matching = {job["id"] for job in await list_jobs(connection, selection, count)}
    reasons = {}
    for job_id in selection.ids:
        if job_id not in named:
            reasons[job_id] = "does not exist"
        elif (state := named[job_id]["state"]) not in action.states:
            reasons[job_id] = f"is {state}, and {action.name} takes only {' or '.join(action.states)} jobs"
        elif named[job_id]["pruned"] and not action.takes_pruned:
            reasons[job_id] = "was pruned, so its arguments are gone. Enqueue it again with --replace"
        elif job_id not in matching:
            reasons[job_id] = "does not match the filters"
    return reasons


async def remark_on_uncertain(connection: Connection, selection: Selection) -> str | None:
    named = selection.ids or selection.states
    if named or not await list_jobs(connection, replace(selection, states=["uncertain"]), 1):
        return None
    return "Uncertain jobs were left alone. Name them by id, or with --state uncertain."
