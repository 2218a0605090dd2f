import os
import signal

import pytest

from tests.support.counting import effects, start_pair, write_counting
from tests.support.project import alive


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_the_group_lets_running_jobs_finish_and_starts_no_more(project, number):
    write_counting(project)
    node = project.start()
    jobs = start_pair(project)
    os.killpg(node.pid, number)
    node.wait_for_log("Stopping")
    late = [project.enqueue(task, 1, {"n": 1}) for task in ("in_worker", "in_loop")]
    project.open("go")
    assert node.wait() == 0
    assert effects(project, jobs) == [[1], [1]]
    assert [(project.job(job).state, project.job(job).attempt) for job in late] == [("waiting", 0)] * 2


@pytest.mark.parametrize("grace", ["100ms", "1h"])
def test_jobs_go_back_uncharged_after_the_grace_or_a_second_signal(project, grace):
    write_counting(project, node={"grace": grace})
    node = project.start()
    jobs = start_pair(project)
    node.signal(signal.SIGTERM)
    if grace == "1h":
        node.wait_for_log("Stopping")
        node.signal(signal.SIGINT)
    assert node.wait() == 0
    assert not alive(project.noted_pid("worker 0"))
    assert [(project.job(job).state, project.job(job).failures) for job in jobs] == [("waiting", 0)] * 2
    assert [project.attempts(job)[0].outcome for job in jobs] == ["interrupted"] * 2


def test_cancel_stops_running_jobs_and_pause_holds_new_ones(project):
    write_counting(project)
    project.start()
    jobs = start_pair(project)
    assert project.command("pause", "heavy").returncode == 0
    assert project.command("cancel", *jobs).returncode == 0
    project.wait_for_note("loop 0 ended")
    project.wait_for(lambda: not alive(project.noted_pid("worker 0")))
    project.open("go")
    assert project.command("retry", *jobs).returncode == 0
    project.wait_for_state(jobs[1], "done")
    assert project.job(jobs[0]).state == "waiting"
    assert project.command("resume", "heavy").returncode == 0
    project.wait_for_state(jobs[0], "done")
    assert effects(project, jobs) == [[2], [2]]
