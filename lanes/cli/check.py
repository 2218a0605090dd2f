"""`lanes check`"""

from typing import TYPE_CHECKING, Any

from lanes.cli.budget_report import report_budget
from lanes.cli.database import with_database
from lanes.cli.options import AsJson, ConfigPath
from lanes.cli.terminal import counted, print_json, print_table
from lanes.model.app_loading import load_app
from lanes.model.config import Config, load_config

if TYPE_CHECKING:
    from lanes.store.types import Connection


def check(as_json: AsJson = False, config: ConfigPath = None) -> None:
    """Check the config, the tasks, the database and the budget."""
    from lanes.runtime.partners.registry import Partners

    loaded = load_config(config)
    app = load_app(loaded)
    Partners(loaded.partners)  # reads their secrets
    loaded.alerts.webhook_url(loaded.folder)
    loaded.web.read_token(loaded.folder)
    database = with_database(loaded, lambda connection: _inspect(connection, loaded))
    report = with_database(loaded, lambda connection: report_budget(connection, loaded, app))
    lanes = {
        name: {"kind": lane.kind, "tasks": [task.name for task in app.tasks.values() if task.lane == name]}
        for name, lane in loaded.lanes.items()
    }
    if as_json:
        print_json(
            {
                "config": str(loaded.path),
                "lanes": lanes,
                "partners": list(loaded.partners),
                "database": database,
                "budget": report.as_json(),
            }
        )
        return
    rows = [
        ["config", str(loaded.path)],
        ["app", f"{loaded.app}, {counted(len(app.tasks), 'task')}"],
        ["database", "{url}, PostgreSQL {postgresql}, schema version {schema}".format(**database)],
        *(
            [f"lane {name}", f"{lane['kind']}: {', '.join(lane['tasks']) or 'no tasks'}"]
            for name, lane in lanes.items()
        ),
        *([f"partner {name}", f"{p.concurrency} at a time"] for name, p in loaded.partners.items()),
    ]
    print_table(rows)
    report.show()
    print("All is in order.")


async def _inspect(connection: "Connection", config: Config) -> dict[str, Any]:
    from lanes.store import notices, schema
    from lanes.store.connect import describe_url
    from lanes.store.location import database_url

    await notices.require_own_session(connection, database_url(config))
    return {
        "url": describe_url(config.database.url),
        "postgresql": connection.get_server_version().major,
        "schema": await schema.installed_version(connection),
    }
