"""Tasks whose write is not idempotent, so that a second commit shows."""

from tests.support.project import ASYNC, PROCESS

LANES = {"heavy": PROCESS, "external": ASYNC}
TASKS = """
    def effect(ctx):
        return lanes.Sql("insert into effects values ($1, $2)", ctx.job_id, ctx.attempt)

    @app.task(lane="heavy", key="{n}", attempts=1)
    def in_worker(ctx: lanes.Context, n: int, gate: str = ""):
        note(f"worker {n} attempt {ctx.attempt}")
        note_pid(f"worker {n}")
        gate and hold(gate)
        note(f"worker {n} ended")
        return effect(ctx)

    @app.task(lane="external", key="{n}", attempts=1)
    async def in_loop(ctx: lanes.Context, n: int, gate: str = ""):
        note(f"loop {n} attempt {ctx.attempt}")
        try:
            gate and await hold_async(gate)
        finally:
            note(f"loop {n} ended")
        return effect(ctx)
"""


def write_counting(project, more="", **sections):
    project.query("create table effects (job bigint, attempt int)")
    project.write(TASKS + more, sections.pop("lanes", LANES), **sections)


def start_pair(project, gate="go", n=0):
    """Enqueues a job for each kind of lane, and waits until both stand at the gate."""
    jobs = [project.enqueue(task, n, {"n": n, "gate": gate}) for task in ("in_worker", "in_loop")]
    project.wait_for_note(f"worker {n} attempt 1")
    project.wait_for_note(f"loop {n} attempt 1")
    return jobs


def effects(project, jobs):
    """For each job, the attempts whose writes stand."""
    rows = project.query("select job, attempt from effects")
    return [[row.attempt for row in rows if row.job == job] for job in jobs]


def wait_until_done(project, jobs):
    for job in jobs:
        project.wait_for_state(job, "done")


def wait_for_leases(project, count):
    """Until every live node has kept beating for that many of its leases."""
    since = project.value("select now()")
    beating = "select bool_and(heartbeat_at > %s + %s * lease) from lanes.nodes where stopped_at is null"
    project.wait_for(lambda: project.value(beating, [since, count]))
