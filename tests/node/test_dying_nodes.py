import signal

import psutil

from tests.support.counting import effects, start_pair, wait_for_leases, wait_until_done, write_counting
from tests.support.project import ASYNC, PROCESS, alive

SHORT_LEASE = {"lease": "2s"}


def test_kill_9_leaves_no_process_and_a_restart_takes_the_jobs_back_at_once(project):
    spawning = """
    @app.task(lane="light", key="k")
    def parent(ctx: lanes.Context):
        if ctx.attempt == 1:
            subprocess.Popen(["sleep", "600"], env={})
            note_pid("daemon", int(subprocess.check_output("setsid sleep 600 >/dev/null & echo $!", shell=True)))
            hold("never")
    """
    lanes = {"heavy": PROCESS, "light": PROCESS, "external": ASYNC}
    write_counting(project, spawning, lanes=lanes, node={"lease": "1h"})
    project.enqueue("parent")
    node = project.start()
    jobs = start_pair(project)
    family = [project.noted_pid("daemon"), *(child.pid for child in psutil.Process(node.pid).children(True))]
    node.kill()
    project.wait_for(lambda: not any(map(alive, family)))
    project.open("go")
    project.drain()
    assert effects(project, jobs) == [[2], [2]]
    assert [(a.outcome, a.charged) for a in project.attempts(jobs[0])] == [("lost", False), ("done", False)]


def test_a_worker_that_is_stuck_in_c_dies_with_its_supervisor_even_with_no_guardian(project):
    project.write("""
        @app.task(lane="heavy", key="k")
        def stuck():
            note_pid("worker")
            ctypes.PyDLL(None).sleep(600)
    """)
    project.enqueue("stuck")
    node = project.start()
    worker = project.noted_pid("worker")
    node.signal(signal.SIGSTOP)  # or it might start another guardian
    (guardian,) = (child for child in psutil.Process(node.pid).children() if child.pid != worker)
    guardian.kill()
    node.kill()
    project.wait_for(lambda: not alive(worker))


def test_a_long_job_starts_once_and_passes_to_another_node_only_after_a_death(project):
    write_counting(project, node=SHORT_LEASE)
    first = project.start("--node", "first")
    jobs = start_pair(project)
    project.start("--node", "second")
    wait_for_leases(project, 2)
    assert [project.job(job).attempt for job in jobs] == [1, 1]
    first.kill()
    project.open("go")
    wait_until_done(project, jobs)
    assert effects(project, jobs) == [[2], [2]]
    expiry = project.value("select heartbeat_at + lease from lanes.nodes where name = 'first'")
    assert project.attempts(jobs[0])[-1].started_at > expiry


def test_a_frozen_node_wakes_to_refused_writes_and_stops_what_it_lost(project):
    waiting = """
    @app.task(lane="light", key="k")
    def stays(ctx: lanes.Context):
        if ctx.attempt == 1:
            note_pid("stays")
            hold("never")
    """
    write_counting(
        project, waiting, lanes={"heavy": PROCESS, "light": PROCESS, "external": ASYNC}, node=SHORT_LEASE
    )
    stays = project.enqueue("stays")
    frozen = project.start("--node", "frozen")
    jobs = start_pair(project)
    stale_worker = project.noted_pid("stays")
    frozen.signal(signal.SIGSTOP)
    project.open("go")
    other = project.start("--node", "other")
    wait_until_done(project, [*jobs, stays])
    other.stop()
    frozen.signal(signal.SIGCONT)
    project.wait_for(lambda: frozen.log.count("nothing was written") == 3 and not alive(stale_worker))
    assert effects(project, jobs) == [[2], [2]]
    project.wait_for_state(project.enqueue("in_worker", 1, {"n": 1}), "done")


BLOCKER = """
    @app.task(lane="external", key="k")
    async def blocker():
        note("blocking")
        hold("unblock")
"""


def test_a_blocked_loop_keeps_its_lease_and_names_the_job(project):
    write_counting(project, BLOCKER, node=SHORT_LEASE)
    job = project.enqueue("blocker", "slow one")
    node = project.start()
    node.wait_for_log("[blocker 'slow one' attempt 1] This job is blocking the event loop")
    wait_for_leases(project, 1)
    project.open("unblock")
    project.wait_for_state(job, "done")
    assert project.job(job).attempt == 1


def test_a_loop_stuck_for_good_ends_the_node(project):
    write_counting(project, BLOCKER, lanes={"heavy": PROCESS, "external": ASYNC}, node={"lease": "1s"})
    project.enqueue("blocker")
    node = project.start()
    assert node.wait() == 1
    assert "in blocker" in node.log


def test_a_second_node_of_the_same_name_is_refused(project):
    write_counting(project)
    project.start()
    assert "is already running on this host" in project.drain(status=2).log
