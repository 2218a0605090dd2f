"""Runs a night's batch of Python jobs on a PostgreSQL queue."""

import importlib
from typing import TYPE_CHECKING

from lanes.model.app import App
from lanes.model.context import Context
from lanes.model.errors import Fail, LanesError, Snooze
from lanes.model.job import Conflict, Enqueued, EnqueueReport, Job, JobFailed
from lanes.model.partner import PartnerError, Reply
from lanes.model.split import Part, Split
from lanes.model.task import Backoff, Task
from lanes.model.writes import Sql, Update, Upsert

if TYPE_CHECKING:
    from lanes.store.client import Queue, connect, database_url
    from lanes.store.client_sync import SyncQueue, connect_sync
else:
    # The client needs asyncpg, which a worker should not pay for.
    _LAZY = {
        **dict.fromkeys(("Queue", "connect", "database_url"), "lanes.store.client"),
        **dict.fromkeys(("SyncQueue", "connect_sync"), "lanes.store.client_sync"),
    }

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module 'lanes' has no attribute {name!r}")
        return getattr(importlib.import_module(_LAZY[name]), name)


__all__ = [
    "App",
    "Backoff",
    "Conflict",
    "Context",
    "EnqueueReport",
    "Enqueued",
    "Fail",
    "Job",
    "JobFailed",
    "LanesError",
    "Part",
    "PartnerError",
    "Queue",
    "Reply",
    "Snooze",
    "Split",
    "Sql",
    "SyncQueue",
    "Task",
    "Update",
    "Upsert",
    "connect",
    "connect_sync",
    "database_url",
]
