"""`lanes retry`, `lanes cancel` and `lanes forget`, which take the same options."""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from lanes.backfill import records
from lanes.cli import filters
from lanes.cli.database import with_database
from lanes.cli.options import config_option, json_option
from lanes.cli.terminal import print_json
from lanes.config.app_loading import load_app
from lanes.config.file import Config, load_config
from lanes.db.types import Connection
from lanes.model.errors import LanesError
from lanes.model.job import State
from lanes.model.units import counted
from lanes.operations import actions
from lanes.operations.actions import Action
from lanes.operations.job_details import list_jobs, task_lanes
from lanes.operations.misfits import queued_tasks
from lanes.operations.selection import Selection
from lanes.queue import backfills


def _command(action: Action, past: str) -> click.Command:
    @click.command(action.name)
    @filters.options
    @click.option("--all", "everything", is_flag=True, help="Act with no filter.")
    @json_option
    @config_option
    def command(everything: bool, as_json: bool, config_path: Path | None, **chosen: Any) -> None:
        selection = filters.select(**chosen)
        if selection.is_everything and not everything:
            raise LanesError(f"Say which jobs to {action.name}: give ids, a filter such as --task, or --all.")
        config = load_config(config_path)
        selection = _with_known_tasks(selection, config)

        async def act(connection: Connection) -> tuple[Counter[State], dict[int, str], list[str]]:
            skipped = await _skipped(connection, action, selection)
            changed = await _apply(connection, action, selection)
            return changed, skipped, await _remarks(connection, action, selection, changed)

        changed, skipped, remarks = with_database(config, act)
        if as_json:
            print_json({past: changed.total(), "states": dict(changed), "skipped": list(skipped)})
        else:
            print(f"{counted(changed.total(), 'job')} {past}.")
        for line in (*(f"Job {job_id} {reason}." for job_id, reason in skipped.items()), *remarks):
            print(line, file=sys.stderr)
        if skipped or changed.total() < len(set(selection.ids)):
            sys.exit(1)

    return command


def _with_known_tasks(selection: Selection, config: Config) -> Selection:
    """Asks the app about tasks that no node has started with, so that no filter misses its jobs unsaid."""

    async def look(connection: Connection) -> tuple[dict[str, str], list[str]]:
        await filters.require_lanes(connection, config, selection.lanes)
        return await task_lanes(connection), await queued_tasks(connection)

    if not (selection.tasks or selection.lanes):
        return selection
    lanes, queued = with_database(config, look)
    unseen = [name for name in selection.tasks if name not in lanes and name not in queued]
    unplaced = [name for name in queued if name not in lanes and selection.lanes]
    if not (unseen or unplaced):
        return selection
    app = load_app(config)
    for name in unseen:
        app.find(name)
    lanes |= {name: app.tasks[name].lane for name in unplaced if name in app.tasks}
    chosen = [name for name in selection.tasks or lanes if lanes.get(name) in selection.lanes]
    return replace(selection, lanes=(), tasks=chosen) if chosen else selection


async def _apply(connection: Connection, action: Action, selection: Selection) -> Counter[State]:

    if selection.backfill is not None:
        await records.read(connection, selection.backfill)
    if action is not actions.CANCEL or not selection.backfill:
        return await actions.apply(connection, action, selection)
    whole = selection == Selection(backfill=selection.backfill)
    if whole:
        await backfills.call_off(connection, selection.backfill)
    changed: Counter[State] = Counter()
    # Jobs that end meanwhile may bring follow-ups.
    while more := await actions.apply(connection, action, replace(selection, unshared=whole)):
        changed += more
    return changed


async def _skipped(connection: Connection, action: Action, selection: Selection) -> dict[int, str]:
    """Why each job that was named by id cannot be acted on."""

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


async def _remarks(
    connection: Connection, action: Action, selection: Selection, changed: Counter[State]
) -> list[str]:

    if action is actions.FORGET:
        states = action.states_for(selection)
        if await list_jobs(connection, replace(selection, states=states), 1):
            return ["Parts that a join still waits for were kept. Cancel the join to forget them."]
    if action is actions.CANCEL:
        if cut_off := changed["uncertain"]:
            return [f"Now uncertain: {counted(cut_off, 'at-most-once job')} that had begun."]
    elif not (selection.ids or selection.states):
        uncertain = replace(selection, states=["uncertain"])
        if await list_jobs(connection, uncertain, 1):
            return ["Uncertain jobs were left alone. Name them by id, or with --state uncertain."]
    return []


retry = _command(actions.RETRY, "retried")
cancel = _command(actions.CANCEL, "cancelled")
forget = _command(actions.FORGET, "forgotten")
