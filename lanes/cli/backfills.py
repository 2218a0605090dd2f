"""`lanes backfills`"""

from collections import Counter
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lanes.cli.database import with_database
from lanes.cli.options import AsJson, ConfigPath
from lanes.cli.terminal import local_time, print_json, print_table, shorten
from lanes.model.config import load_config
from lanes.model.job import STATES

if TYPE_CHECKING:
    from lanes.store.backfills import Backfill
    from lanes.store.types import Connection

_SHOWN = (
    "id",
    "task",
    "source",
    "created_at",
    "total",
    "loaded",
    "new",
    "duplicates",
    "conflicts",
    "replaced",
)


def backfills(
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="List at most this many.")] = 20,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """List backfills, newest first."""
    from lanes.store.backfills import count_jobs, newest

    async def read(connection: "Connection") -> list[dict[str, Any]]:
        listed = await newest(connection, limit)
        return [as_document(each, (await count_jobs(connection, each.id))[0]) for each in listed]

    settings = load_config(config)
    found = with_database(settings, read)
    if as_json:
        print_json(found)
    elif not found:
        print("No backfills.")
    else:
        rows = [
            [
                *(str(each["id"]), each["task"], each["state"], f"{each['total']:,}"),
                *(f"{each['jobs'][state]:,}" for state in ("waiting", "done", "failed")),
                *(local_time(each["created_at"], settings.window.timezone), shorten(each["source"], 40)),
            ]
            for each in found
        ]
        header = ["id", "task", "state", "rows", "waiting", "done", "failed", "started", "source"]
        print_table([header, *rows], right={0, 3, 4, 5, 6})


def as_document(backfill: "Backfill", jobs: Counter[str]) -> dict[str, Any]:
    if backfill.cancelled:
        state = "cancelled"
    elif backfill.loaded < backfill.total:
        state = "partly loaded"
    else:
        state = "unfinished" if jobs["waiting"] + jobs["running"] else "finished"
    shown = {name: getattr(backfill, name) for name in _SHOWN}
    return shown | {"state": state, "jobs": {name: jobs[name] for name in STATES}}
