"""`lanes enqueue`"""

import sys
from contextlib import redirect_stdout
from datetime import datetime, timedelta, tzinfo
from typing import Annotated, Any

import msgspec
import typer

from lanes.cli.filters import require_utf8, seconds_of
from lanes.cli.options import AsJson, ConfigPath
from lanes.cli.terminal import local_time, plain, print_json
from lanes.model.app_loading import load_app
from lanes.model.config import Config, load_config
from lanes.model.errors import InvalidJob
from lanes.model.job import Conflict, Enqueued
from lanes.model.task import AnyTask


def enqueue(
    task: Annotated[str, typer.Argument(metavar="TASK", help="The task's name.")],
    args: Annotated[str, typer.Option(metavar="JSON", help="Its arguments, as a JSON object.")] = "{}",
    priority: Annotated[int, typer.Option(help="Higher goes first.")] = 0,
    run_at: Annotated[
        str | None, typer.Option(help="Not before this time (2030-01-31T23:00), or this delay (10m).")
    ] = None,
    estimate: Annotated[str | None, typer.Option(help="How long it will take, such as 40m.")] = None,
    urgent: Annotated[bool, typer.Option("--urgent", help="Go ahead of every priority.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="If the key is taken, run it anew.")] = False,
    node: Annotated[str | None, typer.Option(help="Run it on this node and no other.")] = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Enqueue one job."""
    from lanes.store.client_sync import connect_sync

    settings = load_config(config)
    zone = settings.window.timezone
    job = find_task(settings, task).job(**read_arguments(args))
    job = job.options(
        priority=priority,
        run_at=None if run_at is None else _time_or_delay(run_at, zone),
        estimate=seconds_of("--estimate", estimate),
        urgent=urgent,
        replace=replace,
        node=node,
    )
    with connect_sync(settings) as queue:
        try:
            answer = queue.enqueue(job)
        except Conflict as conflict:
            answer = conflict.existing
    if as_json:
        print_json(answer)
    if answer.outcome == "conflict":
        print(plain(answer.describe_conflict()), file=sys.stderr)
        raise typer.Exit(1)
    if not as_json:
        print(plain(_describe(answer, zone)))


def find_task(config: Config, name: str) -> AnyTask:
    # What the app prints as it is imported must not end up in a JSON report.
    with redirect_stdout(sys.stderr):
        return load_app(config).find(name)


def read_arguments(text: str) -> dict[str, Any]:
    require_utf8([text])
    try:
        return msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidJob(
            f"--args is not a JSON object: {error}. Write it in single quotes, such as --args '{{\"id\": 7}}'."
        ) from None


def _time_or_delay(text: str, zone: tzinfo) -> datetime | timedelta:
    try:
        if text[-1:].islower():
            return timedelta(seconds=seconds_of("--run-at", text) or 0)
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InvalidJob(
            f"--run-at: {text!r} is neither a time, such as 2030-01-31T23:00, nor a delay, such as 10m."
        ) from None
    if not 1970 <= moment.year < 9000:
        raise InvalidJob(f"--run-at: the year must be from 1970 and before 9000, not {moment.year}.")
    return moment if moment.tzinfo else moment.replace(tzinfo=zone)


def _describe(answer: Enqueued, zone: tzinfo) -> str:
    name = f"{answer.task} {answer.key!r}"
    if answer.outcome == "new":
        return f"Enqueued {name} as job {answer.id}."
    if answer.outcome == "replaced":
        later = " The new arguments run when its running attempt ends." if answer.state == "running" else ""
        return f"Replaced {name}, job {answer.id}.{later}"
    duplicate = f"Duplicate: {name} is already job {answer.id}, {answer.state}"
    if answer.finished_at is None:
        return f"{duplicate}."
    mend = "add --replace" if answer.state == "done" else f"use `lanes retry {answer.id}`"
    return f"{duplicate} at {local_time(answer.finished_at, zone)}. To run it again, {mend}."
