"""What came of an action on jobs, for a command or a page to show."""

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
    spared = await connection.fetchval(
        f"select array(select id from lanes.jobs where id = any($1::bigint[]) and ({action.spares}))",
        selection.ids,
    )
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
        elif job_id in spared:
            reasons[job_id] = action.spared_because
    return reasons


async def remark_on_uncertain(connection: Connection, selection: Selection) -> str | None:
    named = selection.ids or selection.states
    if named or not await list_jobs(connection, replace(selection, states=["uncertain"]), 1):
        return None
    return "Uncertain jobs were left alone. Name them by id, or with --state uncertain."
