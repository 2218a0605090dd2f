"""Tells the database about an app's tasks."""

import msgspec

from lanes.db.types import Connection
from lanes.model.app import App
from lanes.queue import resolving


async def publish(connection: Connection, app: App) -> None:
    """Pruning and `lanes.enqueue` in SQL compare arguments by their signatures."""
    tasks = (app.tasks | app.elsewhere).values()
    rows = [
        {"name": task.name, "lane": task.lane, "tags": sorted(task.rules.tags), "declares": task.declares}
        | {"at_most_once": task.rules.at_most_once, "partner": task.rules.partner}
        for task in tasks
    ]
    await connection.execute(
        """with placed as (
               insert into lanes.tasks
               select * from jsonb_populate_recordset(null::lanes.tasks, $1::text::jsonb) order by 1
               on conflict (name) do update
               set lane = excluded.lane, tags = excluded.tags, declares = excluded.declares,
                   at_most_once = excluded.at_most_once, partner = excluded.partner
           )
           insert into lanes.signatures
           select task, signature::jsonb from unnest($2::text[], $3::text[]) given (task, signature) order by 1
           on conflict (task) do update set signature = excluded.signature""",
        msgspec.json.encode(rows).decode(),
        [task.name for task in tasks],
        [task.signature.json or "[]" for task in tasks],
    )
    await resolving.recall(connection, [task.name for task in tasks if task.declares])
