"""The soak's yielding jobs, and what must hold of their steps. yielding_tasks.py has the tasks."""

from collections import Counter, defaultdict

TASKS = ("stepping", "stepping_async", "stepping_export")
TABLE = "create table steps (job_id bigint, step int, n int, primary key (job_id, step))"


def _plan(chance):
    steps = chance.randint(4, 16)
    plan = {
        "steps": steps,
        "pace": chance.uniform(0, 0.3),
        # How many steps share a checkpoint. Those left over commit with the end of the job.
        "stride": chance.choice([1, 1, 3]),
        "follow_up_at": chance.randrange(2 * steps),
        "mishap": chance.choice([None, None, "raises", "raises", "fails"]),
        "mishap_at": chance.randrange(steps),
        # Whether all its calls have the same body.
        "alike": chance.random() < 0.5,
    }
    return {"plan": plan}


MIX = [(20, task, _plan, {"priority": 1}) for task in TASKS]


def has_follow_up(job):
    return job.task in TASKS and job.args["plan"]["follow_up_at"] < job.args["plan"]["steps"]


def fails_on_purpose(job):
    return job.task in TASKS and job.args["plan"]["mishap"] == "fails"


def _with_steps_committed(soak, jobs):
    checkpoints = dict(soak.cluster.execute("select job_id, value::int from lanes.checkpoints"))
    for job in jobs:
        if job.task in TASKS:
            yield job, job.args["plan"]["steps"] if job.state == "done" else checkpoints.get(job.id, 0)


def steps_counted_once(soak, jobs):
    found = defaultdict(dict)
    for job_id, step, increments in soak.cluster.execute("select * from steps order by 1, 2"):
        found[job_id][step] = increments
    for job, committed in _with_steps_committed(soak, jobs):
        if found[job.id] != dict.fromkeys(range(committed), 1):
            yield f"{committed} steps were committed, and the increments are {found[job.id]}: {job}"


def lines_applied_once(soak, jobs):
    """A job that is not done may have sent lines beyond its checkpoint."""
    applied = defaultdict(Counter)
    for body in (request.json() for request in soak.cluster.partner.applied):
        applied[body["job"]][body["line"]] += 1
    for job, committed in _with_steps_committed(soak, jobs):
        plan = job.args["plan"]
        lines = [0 if plan["alike"] else step for step in range(plan["steps"])]
        if job.task == "stepping_export" and not Counter(lines[:committed]) <= applied[job.id] <= Counter(
            lines
        ):
            yield f"{committed} steps were committed, and the partner applied {dict(applied[job.id])}: {job}"


CHECKS = {
    "a yielding job's increments are 1 up to its checkpoint or its end, and 0 beyond": steps_counted_once,
    "the partner applied each line of a yielding job once": lines_applied_once,
}
