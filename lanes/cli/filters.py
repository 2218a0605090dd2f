"""The options that choose jobs, shared by `jobs`, `retry`, `cancel` and `forget`."""

from collections.abc import Callable, Iterable, Sequence

import click

from lanes.cli.options import require_utf8, seconds_of
from lanes.config.file import Config
from lanes.db.types import Connection
from lanes.model.errors import LanesError, suggest
from lanes.model.job import STATES, State
from lanes.operations.job_details import task_lanes
from lanes.operations.selection import Selection

_LARGEST_ID = 2**63 - 1
_OPTIONS = (
    click.argument("ids", metavar="[ID]...", type=int, nargs=-1, help="Job ids."),
    click.option("--task", "tasks", multiple=True, help="Of this task. May be repeated."),
    click.option("--lane", "lanes", multiple=True, help="On this lane. May be repeated."),
    click.option("--state", "states", multiple=True, help="In this state. May be repeated."),
    click.option("--key", help="With exactly this key."),
    click.option("--error", help="Whose last error holds this text."),
    click.option("--since", help="Finished, or else enqueued, within this time, such as 12h."),
    click.option("--older-than", help="Finished, or else enqueued, longer ago, such as 90d."),
    click.option("--backfill", metavar="ID", type=click.IntRange(1, _LARGEST_ID), help="Of this backfill."),
)


def options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command the keywords of `select`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def select(
    ids: Sequence[int] = (),
    tasks: Sequence[str] = (),
    lanes: Sequence[str] = (),
    states: Sequence[State] = (),
    key: str | None = None,
    error: str | None = None,
    since: str | None = None,
    older_than: str | None = None,
    backfill: int | None = None,
) -> Selection:
    for job_id in ids:
        if not 0 < job_id <= _LARGEST_ID:
            raise LanesError(f"{job_id} is not a job id. `lanes jobs` lists them.")
    for state in states:
        if state not in STATES:
            raise LanesError(f"--state: there is no state {state!r}. {suggest(state, STATES)}")
    if error == "":
        raise LanesError("--error is empty, which every error would match. Give a part of the error's text.")
    require_utf8(*tasks, *lanes, key, error)
    return Selection(
        ids=ids,
        tasks=tasks,
        lanes=lanes,
        states=states,
        key=key,
        error=error,
        newer_than=seconds_of("--since", since),
        older_than=seconds_of("--older-than", older_than),
        backfill=backfill,
    )


async def require_lanes(connection: Connection, config: Config, lanes: Iterable[str]) -> None:

    known = {*config.lanes, *(await task_lanes(connection)).values()}
    for lane in lanes:
        if lane not in known:
            raise LanesError(f"There is no lane {lane!r}. {suggest(lane, known)}")
