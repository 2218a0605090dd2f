"""What must hold after a soak, judged from the database, the partner, the logs and the process table."""

from collections import Counter

from tests.chaos.cluster import LEASE
from tests.chaos.ledger import CONCURRENCY, at_once
from tests.chaos.workload import BAD_WAYS

_DOOMED = ("bad", "end_node")
_AT_MOST_ONCE = ("once", "export_once")


def run_checks(soak):
    """Maps each promise to the cases that break it."""
    jobs = soak.cluster.execute("select id, task, key, state::text, args, error, failures from lanes.jobs")
    return {promise: list(check(soak, jobs)) for promise, check in CHECKS.items()}


def nothing_lost(soak, jobs):
    follow_ups = {("child", job.key) for job in jobs if job.task == "parent" and job.state == "done"}
    expected, found = soak.workload.accepted | follow_ups, {(job.task, job.key) for job in jobs}
    yield from (f"{job} is missing" for job in expected - found)
    yield from (f"{job} was never accepted" for job in found - expected)
    yield from (job for job in jobs if job.state in ("waiting", "running"))


def counted_once(soak, _):
    yield from soak.cluster.execute(
        """select id, task, state::text, coalesce(n, 0) as increments, version
           from lanes.jobs j left join tally t on (t.job_id, t.generation) = (j.id, j.generation)
           where coalesce(n, 0) <> (state = 'done')::int or version <> coalesce((args ->> 'version')::int, 1)"""
    )
    yield from soak.cluster.execute(
        """select t.* from tally t left join lanes.jobs j on j.id = job_id
           where j.id is null or t.generation > j.generation or (t.generation < j.generation and n <> 1)"""
    )
    yield from soak.cluster.execute(
        """select id, n, expected from accounts, lateral (
               select count(*) as expected from lanes.jobs
               where task = 'transfer' and state = 'done' and args -> 'accounts' @> to_jsonb(accounts.id)
           ) transfers where n <> expected"""
    )


def applied_once(soak, jobs):
    applied = Counter(request.json()["job"] for request in soak.cluster.partner.applied)
    for job in jobs:
        if job.task in ("export", "export_once") and not (job.state == "done") <= applied[job.id] <= 1:
            yield f"applied {applied[job.id]} times: {job}"


def began_once(soak, jobs):
    began = Counter(soak.cluster.noted("began"))
    for job in jobs:
        if job.task in _AT_MOST_ONCE and not (job.state == "done") <= began[job.id] <= 1:
            yield f"began {began[job.id]} times: {job}"


def good_jobs_done(soak, jobs):
    for job in jobs:
        excused = {
            "cancelled": job.id in soak.cancelled,
            "uncertain": job.task in _AT_MOST_ONCE,
            # An at_most_once job has no second try at a partner in trouble.
            "failed": job.id in soak.refused_for_good
            or (job.task == "export_once" and job.error and job.error.startswith("Partner")),
        }
        if job.task not in _DOOMED and job.state != "done" and not excused.get(job.state):
            yield job


def cancels_stand(soak, _):
    return soak.cluster.execute(
        """select id, task, state::text from lanes.jobs j
           where state not in ('cancelled', 'uncertain') and exists (
               select from lanes.attempts where (job_id, generation, outcome) = (j.id, j.generation, 'cancelled'))"""
    )


def good_jobs_uncharged(soak, _):
    """A killed worker costs its one job an attempt. So does a node's death, for a suspect that ran alone."""
    charged = soak.cluster.execute(
        """select job_id, task, outcome, error from lanes.attempts
           where charged and task <> all(%s) and not (outcome = 'lost' and task = any(%s))
             and not (task = 'export' and error like 'Partner%%')""",
        [[*_DOOMED, *_AT_MOST_ONCE], ["nap", "export", "block_loop", "locked_nap"]],
    )
    killed = [attempt for attempt in charged if attempt.outcome == "crash" and "SIGKILL" in attempt.error]
    yield from (attempt for attempt in charged if attempt not in killed)
    if len(killed) > soak.workers_killed:
        yield f"{len(killed)} jobs were charged for {soak.workers_killed} killed workers: {killed}"


def bad_jobs_failed(soak, jobs):
    for job in jobs:
        if job.task in _DOOMED:
            cause = BAD_WAYS[job.args["how"]] if job.task == "bad" else "No other async job"
            # Its worker may be killed, or frozen past the timeout, before it does its own harm.
            named = job.error and any(words in job.error for words in (cause, "SIGKILL", "timeout"))
            if job.state != "failed" or not named or job.failures > 2:
                yield job


def locks_held(soak, _):
    stalls = soak.cluster.stalls()
    for lock, moment, *lives in soak.cluster.records("overlaps"):
        # A holder that froze before it had signed the file is not named in it.
        if not any(_stalled(stalls, life, moment, moment) for life in lives):
            yield f"{lock} was held by {lives[1]} when a job began in {lives[0]}"
    yield from soak.cluster.execute(
        "select id, blocked_by from lanes.jobs where state = 'waiting' and blocked_by <> ''"
    )


def limit_held(soak, _):
    for moment, present in at_once(unexcused_visits(soak)):
        if present > CONCURRENCY:
            yield f"{present} requests at once, at {moment:.3f} on the monotonic clock"


def unexcused_visits(soak):
    stalls = soak.cluster.stalls()
    return [visit for visit in soak.cluster.partner.visits if not _stalled(stalls, *visit)]


def _stalled(stalls, life, began, ended):
    """A node that wakes takes a moment to learn that it has lost its lease."""
    return any(
        life in (mark, "") and since <= ended and began <= until + LEASE for mark, since, until in stalls
    )


def ran_where_allowed(soak, _):
    attempts = soak.cluster.execute(
        """select j.task, key, node from lanes.jobs j join lanes.attempts on job_id = id
           where j.task = 'tagged' or starts_with(route, 'node:')"""
    )
    for task, key, node in attempts:
        untagged = node.partition("-")[0] == "node0"
        if untagged if task == "tagged" else node != soak.workload.sent_to[task, key]:
            yield f"{task} {key} ran on {node}"


def no_process_left(soak, _):
    return soak.cluster.outlived


def nodes_behaved(soak, _):
    yield from soak.cluster.misbehaviour
    for life in soak.cluster.lives:
        if "Traceback (most recent call last)" in life.log:
            yield f"{life} logged a traceback"


CHECKS = {
    "every accepted job is there and final": nothing_lost,
    "the increment is 1 for each done job and 0 for the others": counted_once,
    "the partner applied each operation once": applied_once,
    "no at_most_once function began twice": began_once,
    "good jobs are done": good_jobs_done,
    "a cancelled job stays so": cancels_stand,
    "no good job paid for another's fault": good_jobs_uncharged,
    "bad jobs failed, with the cause named": bad_jobs_failed,
    "jobs under one lock never overlapped, but for a frozen node": locks_held,
    "the partner's limit held, but for a frozen node": limit_held,
    "tagged jobs, and those sent to a node, ran nowhere else": ran_where_allowed,
    "no process is left": no_process_left,
    "no node ended or logged a traceback unasked": nodes_behaved,
}
