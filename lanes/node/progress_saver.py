"""Stores how far this node's jobs are. While none of them says, it does not touch the database."""

import asyncio
import logging
from time import monotonic

from lanes.db.link import Link
from lanes.execution.duties import surviving
from lanes.execution.executor import Executor
from lanes.model.units import format_seconds
from lanes.queue import progress
from lanes.queue.claimed_job import ClaimedJob
from lanes.queue.progress import Report

log = logging.getLogger("lanes.node")

_PAUSE_SECONDS = 1.0


async def save_progress(link: Link, executor: Executor) -> None:
    saved: set[ClaimedJob] = set()
    stopped: set[ClaimedJob] = set()
    while True:
        await asyncio.sleep(_PAUSE_SECONDS)
        now = monotonic()
        paces = {job: pace for lane in executor.lanes for job, pace in lane.steps.progress.items()}
        reports = {
            job: Report(job.id, job.claim, p.share, p.seconds_left(now), now - p.moved_at, p.patience)
            for job, p in paces.items()
        }
        named, stopped = stopped, {job for job, report in reports.items() if report.quiet > report.patience}
        for job in stopped - named:
            quiet = format_seconds(reports[job].quiet)
            log.warning("Job %d of %s has made no progress for %s.", job.id, job.task.name, quiet)
        with surviving(log, "Saving progress"):
            if reports:
                await link.call(progress.save, list(reports.values()))
            if saved.difference(reports):
                await link.call(progress.drop_ended)
            saved = set(reports)
