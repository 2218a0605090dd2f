"""The options that choose jobs, shared by `jobs`, `retry`, `cancel` and `forget`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, cast

import typer

from lanes.model.config import Config
from lanes.model.errors import LanesError, suggest
from lanes.model.job import STATES, State
from lanes.model.units import to_seconds
from lanes.store.selection import Selection

if TYPE_CHECKING:
    from lanes.store.types import Connection

LARGEST_ID = 2**63 - 1

Ids = Annotated[list[int] | None, typer.Argument(metavar="[ID]...", help="Job ids.", show_default=False)]
Tasks = Annotated[list[str] | None, typer.Option("--task", help="Of this task. May be repeated.")]
Lanes = Annotated[list[str] | None, typer.Option("--lane", help="On this lane. May be repeated.")]
States = Annotated[list[str] | None, typer.Option("--state", help="In this state. May be repeated.")]
Key = Annotated[str | None, typer.Option("--key", help="With exactly this key.")]
Error = Annotated[str | None, typer.Option("--error", help="Whose last error holds this text.")]
Backfill = Annotated[int | None, typer.Option("--backfill", min=1, max=LARGEST_ID, help="Of this backfill.")]
Since = Annotated[
    str | None, typer.Option("--since", help="Finished, or else enqueued, within this time, such as 12h.")
]
OlderThan = Annotated[
    str | None, typer.Option("--older-than", help="Finished, or else enqueued, longer ago, such as 90d.")
]


def select(
    ids: list[int] | None = None,
    tasks: list[str] | None = None,
    lanes: list[str] | None = None,
    states: list[str] | None = None,
    key: str | None = None,
    error: str | None = None,
    since: str | None = None,
    older_than: str | None = None,
    backfill: int | None = None,
) -> Selection:
    for job_id in ids or ():
        if not 0 < job_id <= LARGEST_ID:
            raise LanesError(f"{job_id} is not a job id. `lanes jobs` lists them.")
    for state in states or ():
        if state not in STATES:
            raise LanesError(f"--state: there is no state {state!r}. {suggest(state, STATES)}")
    if error == "":
        raise LanesError("--error is empty, which every error would match. Give a part of the error's text.")
    require_utf8([*(tasks or ()), *(lanes or ()), key or "", error or ""])
    return Selection(
        ids=ids or (),
        tasks=tasks or (),
        lanes=lanes or (),
        states=cast(list[State], states) or (),
        key=key,
        error=error,
        newer_than=seconds_of("--since", since),
        older_than=seconds_of("--older-than", older_than),
        backfill=backfill,
    )


def seconds_of(option: str, text: str | None) -> float | None:
    try:
        return None if text is None else to_seconds(text)
    except ValueError as error:
        raise LanesError(f"{option}: {error}") from None


def require_utf8(words: Iterable[str]) -> None:
    for word in words:
        if word != word.encode(errors="replace").decode():
            raise LanesError(
                f"{word!r:.80} is not UTF-8 text. Check the encoding of your terminal or script."
            )


async def require_lanes(connection: "Connection", config: Config, lanes: Iterable[str]) -> None:
    from lanes.store.reports import task_lanes

    known = {*config.lanes, *(await task_lanes(connection)).values()}
    for lane in lanes:
        if lane not in known:
            raise LanesError(f"There is no lane {lane!r}. {suggest(lane, known)}")
