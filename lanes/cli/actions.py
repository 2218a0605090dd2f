"""`lanes retry`, `lanes cancel` and `lanes forget`, which take the same options."""

import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from lanes.cli import filters
from lanes.cli.database import with_database
from lanes.cli.options import AsJson, ConfigPath
from lanes.cli.terminal import counted, print_json
from lanes.model.config import load_config
from lanes.model.errors import LanesError
from lanes.model.job import State
from lanes.store.selection import Selection

if TYPE_CHECKING:
    from lanes.store.actions import Action
    from lanes.store.types import Connection


def _command(name: str, past: str, summary: str) -> Callable[..., None]:
    def command(
        ids: filters.Ids = None,
        task: filters.Tasks = None,
        lane: filters.Lanes = None,
        state: filters.States = None,
        key: filters.Key = None,
        error: filters.Error = None,
        since: filters.Since = None,
        older_than: filters.OlderThan = None,
        backfill: filters.Backfill = None,
        everything: Annotated[bool, typer.Option("--all", help="Act with no filter.")] = False,
        as_json: AsJson = False,
        config: ConfigPath = None,
    ) -> None:
        from lanes.store import actions

        action = {each.name: each for each in (actions.RETRY, actions.CANCEL, actions.FORGET)}[name]
        selection = filters.select(ids, task, lane, state, key, error, since, older_than, backfill)
        if selection.is_everything and not everything:
            raise LanesError(f"Say which jobs to {name}: give ids, a filter such as --task, or --all.")
        settings = load_config(config)

        async def act(connection: "Connection") -> tuple[Counter[State], dict[int, str], list[str]]:
            await filters.require_lanes(connection, settings, selection.lanes)
            skipped = await _skipped(connection, action, selection)
            changed = await _apply(connection, action, selection)
            return changed, skipped, await _remarks(connection, action, selection, changed)

        changed, skipped, remarks = with_database(settings, act)
        if as_json:
            print_json({past: changed.total(), "states": dict(changed), "skipped": list(skipped)})
        else:
            print(f"{counted(changed.total(), 'job')} {past}.")
        for line in (*(f"Job {job_id} {reason}." for job_id, reason in skipped.items()), *remarks):
            print(line, file=sys.stderr)
        if skipped or changed.total() < len(set(selection.ids)):
            raise typer.Exit(1)

    command.__name__, command.__doc__ = name, summary
    return command


async def _apply(connection: "Connection", action: "Action", selection: Selection) -> Counter[State]:
    from lanes.store import actions, backfill_routes, backfills

    if selection.backfill is not None:
        await backfills.read(connection, selection.backfill)
    if action is not actions.CANCEL or not selection.backfill:
        return await actions.apply(connection, action, selection)
    whole = selection == Selection(backfill=selection.backfill)
    if whole:
        await backfill_routes.call_off(connection, selection.backfill)
    changed: Counter[State] = Counter()
    # Jobs that end meanwhile may bring follow-ups.
    while more := await actions.apply(connection, action, replace(selection, unshared=whole)):
        changed += more
    return changed


async def _skipped(connection: "Connection", action: "Action", selection: Selection) -> dict[int, str]:
    """Why each job that was named by id cannot be acted on."""
    from lanes.store.reports import list_jobs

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
    connection: "Connection", action: "Action", selection: Selection, changed: Counter[State]
) -> list[str]:
    from lanes.store.reports import list_jobs

    if action.takes_pruned:
        states = action.states_for(selection)
        if await list_jobs(connection, replace(selection, states=states), 1):
            return ["Parts that a join still waits for were kept. Cancel the join to forget them."]
    if "uncertain" not in action.states:
        if cut_off := changed["uncertain"]:
            return [f"Now uncertain: {counted(cut_off, 'at-most-once job')} that had begun."]
    elif not (selection.ids or selection.states):
        uncertain = replace(selection, states=["uncertain"])
        if await list_jobs(connection, uncertain, 1):
            return ["Uncertain jobs were left alone. Name them by id, or with --state uncertain."]
    return []


retry = _command("retry", "retried", "Run failed, cancelled or uncertain jobs again.")
cancel = _command("cancel", "cancelled", "Cancel waiting and running jobs.")
forget = _command("forget", "forgotten", "Delete finished jobs, so that their keys can be used again.")
