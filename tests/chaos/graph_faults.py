"""Faults aimed at graphs. Each returns whether it hit jobs in flight."""

import signal
import time

import psutil

from tests.chaos.aiming import Missed, busy_life, soon
from tests.chaos.cluster import LEASE
from tests.chaos.process_faults import freeze, kill
from tests.chaos.tasks import checksum, inputs_of, task_of

_AIMING_SECONDS = 5
_COMMITTING = "select true from pg_locks where (locktype, classid, objid) = ('advisory', 0, %s::bigint::oid)"
_LINKING = (
    "select true from lanes.graph_changes where taken_by in (select id from lanes.nodes where pid = %s)"
)
_RERUNNING = """
    select true from pg_locks join pg_stat_activity using (pid)
    where application_name = 'lanes command' and relation = 'lanes.reruns'::regclass and mode = 'RowExclusiveLock'
"""


def kill_committing_node(soak, _, node):
    kill(soak, _stopped_committing(soak, node))
    return True


def freeze_committing_node(soak, chance, node):
    return _stay_frozen(soak, chance, _stopped_committing(soak, node))


def kill_linking_node(soak, _, node):
    kill(soak, _stopped_linking(soak, node))
    return True


def freeze_linking_node(soak, chance, node):
    return _stay_frozen(soak, chance, _stopped_linking(soak, node))


def _stopped_committing(soak, node):
    life = busy_life(soak, node)
    return _stopped_at(soak, life, lambda: soak.cluster.value(_COMMITTING, [checksum(life.mark)]))


def _stopped_linking(soak, node):
    life = busy_life(soak, node)
    return _stopped_at(soak, life, lambda: soak.cluster.value(_LINKING, [life.pid]))


def _stopped_at(soak, life, condition):
    def timed():
        """An outage holds up the answer, and with it a supervisor that is stopped."""
        began, holds = time.monotonic(), condition()
        if time.monotonic() - began > LEASE / 4:
            soak.cluster.freezes.append((life.mark, began, time.monotonic()))
        return holds

    _stop_when(life.process, timed, _AIMING_SECONDS)
    return life


def _stop_when(process, condition, seconds):
    """It lets the process go on if the stop came too late."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and process.poll() is None:
        if condition():
            process.send_signal(signal.SIGSTOP)
            time.sleep(0.03)
            if condition():
                return
            process.send_signal(signal.SIGCONT)
        time.sleep(0.002)
    raise Missed


def _stay_frozen(soak, chance, life):
    freeze(soak, chance, life, [psutil.Process(life.pid)])
    return True


def replace_upstream(soak, *_):
    """Of a job that is running."""
    soak.graphs.replace(_upstream_of_running_job(soak))
    return True


def rerun(soak, *_):
    return _has_rerun(soak, _start_rerun(soak, _upstream_of_running_job(soak)))


def rerun_only(soak, *_):
    return _has_rerun(soak, _start_rerun(soak, _upstream_of_running_job(soak), "--only"))


def rerun_stale(soak, *_):
    return _has_rerun(soak, soak.cluster.command("rerun", "--stale", "--yes"))


def reruns_overlap(soak, chance, _):
    """One of a job, and one of that job or of another near it."""
    first = _upstream_of_running_job(soak)
    second = chance.choice([first, *inputs_of(soak.graphs.steps[first])])
    commands = [_start_rerun(soak, name) for name in (first, second)]
    return all([_has_rerun(soak, command) for command in commands])  # noqa: C419 - it waits for both


def rerun_is_killed(soak, *_):
    """After it has changed something, and before it commits."""
    with _start_rerun(soak, _upstream_of_running_job(soak)) as command:
        try:
            _stop_when(command, lambda: soak.cluster.value(_RERUNNING), 6 * _AIMING_SECONDS)
        finally:
            command.kill()
    return True


def _start_rerun(soak, name, *options):
    return soak.cluster.command("rerun", "--task", task_of(name).name, "--key", name, "--yes", *options)


def _has_rerun(soak, command):
    """It may meet an outage, and must then say so."""
    output, _ = command.communicate()
    if "Traceback" in output or (command.returncode and "database" not in output.lower()):
        soak.cluster.misbehaviour.append(
            f"{command.args} ended with status {command.returncode}: {output[-400:]}"
        )
    soak.graphs.note_floors(soak.graphs.steps)
    return "will run again" in output


def _upstream_of_running_job(soak):
    def found():
        running = soak.cluster.execute("select key from lanes.jobs where state = 'running'")
        steps = filter(None, (soak.graphs.steps.get(job.key) for job in running))
        return [chain[0] for step in steps for chain in step["upstream"]]

    if names := soon(found, _AIMING_SECONDS):
        return names[0]
    raise Missed
