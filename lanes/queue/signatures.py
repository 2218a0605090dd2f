"""Tells the database how tasks read their arguments."""

from lanes.db.types import Connection
from lanes.model.app import App


async def publish(connection: Connection, app: App) -> None:
    """Pruning and `lanes.enqueue` in SQL compare arguments by these."""
    tasks = app.tasks | app.elsewhere
    await connection.execute(
        """insert into lanes.signatures
           select task, signature::jsonb from unnest($1::text[], $2::text[]) given (task, signature) order by 1
           on conflict (task) do update set signature = excluded.signature""",
        list(tasks),
        [task.signature.json or "[]" for task in tasks.values()],
    )
