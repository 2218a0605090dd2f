"""Finds the moment at which a fault has something to hit."""

import time


class Missed(Exception):
    """Nothing was in flight, so the fault does not count."""


def soon(condition, seconds):
    """The condition's first true value, or its last false one."""
    deadline = time.monotonic() + seconds
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(0.03)
    return value


def jobs_held(soak, life):
    return soak.cluster.value(
        "select count(*) from lanes.unfinished where node_id in (select id from lanes.nodes where pid = %s)",
        [life.pid],
    )


def busy_life(soak, node):
    def busy():
        life = node.life
        return not life.over and life.started and jobs_held(soak, life) and life

    if life := soon(busy, 5):
        return life
    raise Missed


def is_done(soak, job_id):
    return soak.cluster.value("select state = 'done' from lanes.jobs where id = %s", [job_id])


def running_job(soak, task):
    find = """select id, key, args from lanes.unfinished u join lanes.operations using (id)
              where claim is not null and u.task = %s order by claim desc"""
    if jobs := soon(lambda: soak.cluster.execute(find, [task]), 3):
        return jobs[0]
    raise Missed
