"""`lanes jobs`"""

import sys
from datetime import tzinfo
from typing import TYPE_CHECKING, Annotated

import typer

from lanes.cli import filters
from lanes.cli.database import with_database
from lanes.cli.options import AsJson, ConfigPath
from lanes.cli.terminal import local_time, print_json, print_table, shorten
from lanes.model.config import load_config

if TYPE_CHECKING:
    from lanes.store.reports import Row
    from lanes.store.types import Connection


def jobs(
    ids: filters.Ids = None,
    task: filters.Tasks = None,
    lane: filters.Lanes = None,
    state: filters.States = None,
    key: filters.Key = None,
    error: filters.Error = None,
    since: filters.Since = None,
    older_than: filters.OlderThan = None,
    backfill: filters.Backfill = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="List at most this many.")] = 50,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """List jobs, newest first."""
    from lanes.store.reports import list_jobs

    selection = filters.select(ids, task, lane, state, key, error, since, older_than, backfill)
    settings = load_config(config)

    async def read(connection: "Connection") -> list["Row"]:
        await filters.require_lanes(connection, settings, selection.lanes)
        return await list_jobs(connection, selection, limit + 1)

    found = with_database(settings, read)
    if as_json:
        print_json(found[:limit])
    elif found:
        rows = [_cells(job, settings.window.timezone) for job in found[:limit]]
        print_table([("id", "task", "key", "state", "attempts", "when", "error"), *rows], right={0, 4})
    else:
        print("No jobs." if selection.is_everything else "No jobs match.")
    if len(found) > limit:
        print(f"These are the newest {limit:,}. For more, raise --limit.", file=sys.stderr)


def _cells(job: "Row", zone: tzinfo) -> list[str]:
    if job["finished_at"]:
        when = f"finished {local_time(job['finished_at'], zone)}"
    elif job["awaits_parts"]:
        when = "after its parts"
    elif job["blocked_by"]:
        when = f"behind the lock {shorten(job['blocked_by'], 30)}"
    elif job["delayed"]:
        when = f"due      {local_time(job['run_at'], zone)}"
    else:
        when = f"enqueued {local_time(job['enqueued_at'], zone)}"
    if job["for_node"] and job["state"] == "waiting":
        when += f", for {shorten(job['for_node'], 30)}"
    key, error = shorten(job["key"], 48), shorten(job["error"] or "", 60)
    return [str(job["id"]), job["task"], key, job["state"], str(job["attempt"]), when, error]
