"""Runs a night's batch of Python jobs on a PostgreSQL queue."""

from lanes.model.app import App
from lanes.model.context import Context
from lanes.model.errors import Fail, LanesError, Snooze
from lanes.model.job import Conflict, Job
from lanes.model.partner import PartnerError, Reply
from lanes.model.task import Backoff, Task
from lanes.model.writes import Sql, Update, Upsert

__all__ = [
    "App",
    "Backoff",
    "Conflict",
    "Context",
    "Fail",
    "Job",
    "LanesError",
    "PartnerError",
    "Reply",
    "Snooze",
    "Sql",
    "Task",
    "Update",
    "Upsert",
]
