"""Says in the log what taking back a dead node's jobs has found out."""

import logging

from lanes.db.types import Connection
from lanes.model.context import Context
from lanes.queue import suspects

log = logging.getLogger("lanes.node")
job_log = logging.getLogger("lanes.job")


async def log_suspects(connection: Connection, dead_node: int) -> None:
    for job in await suspects.culprits(connection, dead_node):
        extra = {"lanes_job": Context(job.task, job.key, job.attempt, job_id=job.id)}
        if job.state in ("failed", "uncertain"):
            job_log.error("%s (lanes show %d): %s", job.state.capitalize(), job.id, job.error, extra=extra)
        else:
            job_log.warning("Charged, and to be retried: %s", job.error, extra=extra)
    for group in await suspects.groups(connection):
        log.warning("%s", group.describe())
