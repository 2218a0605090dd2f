"""`lanes check`"""

import sys
from typing import Any

import click

from lanes.cli.budget_report import report_budget
from lanes.cli.database import with_database
from lanes.cli.options import config_option, json_option
from lanes.cli.terminal import plain, print_json, print_table, shorten
from lanes.config.app_loading import load_app
from lanes.config.file import Config
from lanes.db import notices, schema
from lanes.db.connect import describe_url
from lanes.db.location import database_url
from lanes.db.types import Connection
from lanes.model.units import counted
from lanes.operations.schedule_faults import find_schedule_faults
from lanes.operations.unrunnable_jobs import Misfits, find_misfits
from lanes.partners.registry import Partners


@click.command()
@json_option
@config_option
def check(as_json: bool, config: Config) -> None:
    app = load_app(config)
    Partners(config.partners)  # reads their secrets
    config.alerts.webhook_url(config.folder)
    config.web.read_token(config.folder)
    database = with_database(config, _inspect, config)
    report = with_database(config, report_budget, config, app)
    misfits = with_database(config, find_misfits, app.tasks)
    schedule_faults = with_database(config, find_schedule_faults, config, app.tasks)
    lanes = {
        name: {"kind": lane.kind, "tasks": [task.name for task in app.tasks.values() if task.lane == name]}
        for name, lane in config.lanes.items()
    }
    if as_json:
        print_json(
            {
                "config": str(config.path),
                "lanes": lanes,
                "partners": list(config.partners),
                "database": database,
                "budget": report.as_json(),
                "misfits": misfits,
                "schedule_faults": schedule_faults,
            }
        )
        sys.exit(int(bool(misfits or schedule_faults)))
    rows = [
        ["config", str(config.path)],
        ["app", f"{config.app}, {counted(len(app.tasks), 'task')}"],
        ["database", "{url}, PostgreSQL {postgresql}, schema version {schema}".format(**database)],
        *(
            [f"lane {name}", f"{lane['kind']}: {', '.join(lane['tasks']) or 'no tasks'}"]
            for name, lane in lanes.items()
        ),
        *([f"partner {name}", f"{p.concurrency} at a time"] for name, p in config.partners.items()),
    ]
    print_table(rows)
    report.show()
    for each in misfits:
        print(*map(plain, _describe(each)), sep="\n  ")
    for name, cause in schedule_faults.items():
        print(plain(f"The next job of [schedules.{name}] could not run. {cause}"))
    if misfits or schedule_faults:
        sys.exit(1)
    print("All is in order.")


def _describe(misfits: Misfits) -> list[str]:
    counts = (
        f"{counted(misfits.waiting + misfits.failed, 'job')} of {misfits.task} cannot run: "
        f"{misfits.waiting:,} waiting, {misfits.failed:,} failed or uncertain."
    )
    if misfits.fault == "unknown":
        mend = f'If the task was renamed, give it name="{misfits.task}". Else end them with `lanes cancel`'
    elif misfits.fault == "after":
        mend = "Mend the task's after=. Else end them with `lanes cancel`"
    else:
        mend = "Make the task take these arguments, such as with a default for a new parameter, or enqueue "
        mend += "the jobs again with replace. Else end them with `lanes cancel`"
    return [
        counts,
        f"The first is job {misfits.id}, {shorten(misfits.key, 80)!r}. {shorten(misfits.cause, 500)}",
        f"{mend}, or `lanes forget` for those that have failed.",
    ]


async def _inspect(connection: Connection, config: Config) -> dict[str, Any]:

    await notices.require_own_session(connection, database_url(config))
    return {
        "url": describe_url(config.database.url),
        "postgresql": connection.get_server_version().major,
        "schema": await schema.installed_version(connection),
    }
