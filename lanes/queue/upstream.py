"""The last look at a claimed job's upstream jobs, before it starts."""

from collections.abc import Sequence

import msgspec

from lanes.db.types import Connection
from lanes.model.app import Hooks
from lanes.model.split import JOINED_RESULT_BYTES, attach_parts
from lanes.queue.claimed_job import ClaimedJob

_SEND_BACK = """
    update lanes.unfinished set waits_for = 'after'
    where id = any(array(select id from lanes.unfinished where id = any($1::bigint[]) and claim = any($2::bigint[])
                         for no key update skip locked))
"""


async def check(connection: Connection, jobs: Sequence[ClaimedJob], hooks: Hooks) -> list[ClaimedJob]:
    """Attaches their parts to those that may start. Returns the others, which must be given back."""
    # They were enqueued before any node had said what their task declares.
    early = [job for job in jobs if job.task.declares and not job.after_known]
    if early:
        await connection.execute(_SEND_BACK, [job.id for job in early], [job.claim for job in early])
    if dependents := [job for job in jobs if job.has_upstream and (job.after_known or not job.task.declares)]:
        hooked = bool(hooks.job_start or hooks.job_end or hooks.job_failure)
        rows = await connection.fetch(
            "select job, parts from lanes.read_upstream($1, $2, $3, $4)",
            [job.id for job in dependents],
            [job.claim for job in dependents],
            [hooked or job.task.signature.takes_context for job in dependents],
            JOINED_RESULT_BYTES,
        )
        parts: dict[int, str | None] = dict(map(tuple, rows))
        for job in dependents:
            if job.id not in parts:
                early.append(job)
            elif text := parts[job.id]:
                msgspec.structs.force_setattr(job, "args", attach_parts(job.args, text))
    return early
