"""`lanes show`"""

import re
from datetime import tzinfo

import click

from lanes.cli import filters
from lanes.cli.database import with_database
from lanes.cli.options import config_option, json_option
from lanes.cli.terminal import local_time, plain, plain_lines, print_json, print_table
from lanes.config.file import Config
from lanes.model.errors import LanesError
from lanes.model.units import format_bytes, format_seconds
from lanes.operations.job_details import Row, read_job

_PHASES = ("queued", "elapsed", "compute", "wait", "stalled", "write")
_TIMES = {"enqueued": "enqueued_at", "claimed": "claimed_at", "finished": "finished_at"}


@click.command()
@click.argument("job", metavar="ID|TASK", help="A job's id, or its task.")
@click.argument("key", required=False, help="Its key, after a task.")
@json_option
@config_option
def show(job: str, key: str | None, as_json: bool, config: Config) -> None:
    if key is not None:
        selection, name = filters.select(tasks=[job], key=key), f"{job} {key!r}"
    elif re.fullmatch(r"[0-9]{1,30}", job):
        selection, name = filters.select(ids=[int(job)]), job
    else:
        raise LanesError(f"{job!r} is not a job id. Write `lanes show ID` or `lanes show TASK KEY`.")
    found = with_database(config, read_job, selection)
    if found is None:
        raise LanesError(f"There is no job {name}. `lanes jobs` lists ids and keys.")
    if as_json:
        print_json(found)
        return
    _print_job(found, config.window.timezone)
    for attempt in found["attempts"]:
        _print_attempt(attempt, config.window.timezone, generations=found["generation"] > 1)


def _print_job(job: Row, zone: tzinfo) -> None:
    fields = {
        "job": job["id"],
        **{name: job[name] for name in ("task", "key", "state", "lane", "node", "night", "backfill")},
        "for node": job["for_node"],
        "waits for": job["blocked_by"] and f"the lock {job['blocked_by']}",
        "priority": job["priority"] or None,
        "urgent": "yes" if job["urgent"] else None,
        "size": None if job["size"] is None else f"{job['size']:,.15g}",
        "estimate": None if job["estimate"] is None else format_seconds(job["estimate"]),
        "generation": job["generation"] if job["generation"] > 1 else None,
        "attempts": f"{job['attempt']}, {job['failures']} charged",
        **{label: job[name] and local_time(job[name], zone) for label, name in _TIMES.items()},
        "due": local_time(job["run_at"], zone) if job["delayed"] else None,
        **{name: job[name] and bytes(job[name]).decode() for name in ("args", "result")},
        "error": job["error"],
        "parts": ", ".join(f"{count:,} {state}" for state, count in job["parts"].items()) or None,
        "part of": ", ".join(f"job {join}" for join in job["part_of"]) or None,
        "joined by": job["joined_by"] and f"job {job['joined_by']}",
    }
    for label, value in fields.items():
        if value is not None:
            print(f"{label:<11}{plain(str(value))}")
    if job["blocked"]:
        print("\n" + plain(job["blocked"].describe()))
    if job["pruned"]:
        print("\nIt was pruned: its arguments, result and attempts are gone, and its key is kept.")
    if job["replaced"]:
        print("\nIt was replaced while running. These arguments run when this attempt ends.")
    if job["state"] == "uncertain":
        print(f"\nIt was cut off after it began. If it had no effect, run `lanes retry {job['id']}`.")


def _print_attempt(attempt: Row, zone: tzinfo, *, generations: bool) -> None:
    title = f"Attempt {attempt['number']}" + (
        f" of generation {attempt['generation']}" if generations else ""
    )
    outcome = attempt["outcome"] + (" (charged)" if attempt["charged"] else "")
    version = f", app version {attempt['app_version']}" if attempt["app_version"] else ""
    started = local_time(attempt["started_at"], zone)
    print("\n" + plain(f"{title}: {outcome}, on {attempt['node']} at {started}{version}"))
    measured = {phase: format_seconds(attempt[phase]) for phase in _PHASES if attempt[phase] is not None}
    if attempt["peak_memory"] is not None:
        measured["peak memory"] = format_bytes(attempt["peak_memory"])
    if measured:
        print_table([["", *measured], ["", *measured.values()]])
    error, traceback = attempt["error"], attempt["traceback"]
    if traceback:
        print(plain_lines(traceback, "  "))
    if error and error not in (traceback or ""):
        print(plain_lines(error, "  "))
