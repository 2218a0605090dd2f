"""Takes over the jobs of dead nodes, and says in the log what that has found out."""

import logging
from collections.abc import Iterator

from lanes.db.types import Connection
from lanes.execution.node import Node
from lanes.model.context import Context
from lanes.node.heartbeat import Heartbeat
from lanes.queue import nodes, suspects

log = logging.getLogger("lanes.node")
job_log = logging.getLogger("lanes.job")


async def take_over(connection: Connection, node: Node, heartbeat: Heartbeat, rounds: Iterator[int]) -> float:
    thorough = next(rounds) % 60 == 0
    for dead, name, jobs in await nodes.bury_dead(connection, node.id, heartbeat.in_contact_for, thorough):
        log.warning("Node %s is gone. Took back its %d jobs.", name, jobs)
        await log_suspects(connection, dead)
    return min(node.config.node.lease / 6, 5)


async def log_suspects(connection: Connection, dead_node: int) -> None:
    for job in await suspects.culprits(connection, dead_node):
        extra = {"lanes_job": Context(job.task, job.key, job.attempt, job_id=job.id)}
        if job.state in ("failed", "uncertain"):
            job_log.error("%s (lanes show %d): %s", job.state.capitalize(), job.id, job.error, extra=extra)
        else:
            job_log.warning("Charged, and to be retried: %s", job.error, extra=extra)
    for group in await suspects.groups(connection):
        log.warning("%s", group.describe())
