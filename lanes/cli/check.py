"""`lanes check`"""

from pathlib import Path
from typing import Any

import click

from lanes.cli.budget_report import report_budget
from lanes.cli.database import with_database
from lanes.cli.options import config_option, json_option
from lanes.cli.terminal import print_json, print_table
from lanes.model.app_loading import load_app
from lanes.model.config import Config, load_config
from lanes.model.units import counted
from lanes.runtime.partners.registry import Partners
from lanes.store import notices, schema
from lanes.store.connect import describe_url
from lanes.store.location import database_url
from lanes.store.types import Connection


@click.command()
@json_option
@config_option
def check(as_json: bool, config_path: Path | None) -> None:
    config = load_config(config_path)
    app = load_app(config)
    Partners(config.partners)  # reads their secrets
    config.alerts.webhook_url(config.folder)
    config.web.read_token(config.folder)
    database = with_database(config, lambda connection: _inspect(connection, config))
    report = with_database(config, lambda connection: report_budget(connection, config, app))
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
            }
        )
        return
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
    print("All is in order.")


async def _inspect(connection: Connection, config: Config) -> dict[str, Any]:

    await notices.require_own_session(connection, database_url(config))
    return {
        "url": describe_url(config.database.url),
        "postgresql": connection.get_server_version().major,
        "schema": await schema.installed_version(connection),
    }
