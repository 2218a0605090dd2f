"""The budget in real nodes, on a machine that the config makes small."""

import json
import signal
import time

import psutil

from tests.support.jobs import act, start
from tests.support.project import alive

TASKS = """
@app.task(lane="heavy", key=None)
def heavy(n: int):
    note_pid(f"heavy{n}")
    hold(f"heavy{n}")

@app.task(lane="light", key=None)
def light(n: int):
    note_pid(f"light{n}")
    hold(f"light{n}")
"""


def leaving(project, megabytes, workers, **more):
    """A [node] table that leaves the lanes this much memory, with `workers` alive."""
    session = project.value(
        "select 2 * pg_size_bytes(current_setting('work_mem')) * current_setting('hash_mem_multiplier')::float"
    )
    memory = (megabytes * 1e6 + (8 + workers) * session) / 0.95
    return {"memory": f"{memory:.0f}B", "reserve_memory": "0B", "reserve_cpus": 0, **more}


def pool(workers=1, **more):
    return {"kind": "process", "workers": workers, **more}


def outcomes(project, job):
    return [attempt.outcome for attempt in project.attempts(job)]


def workers_of(node):
    children = psutil.Process(node.pid).children()
    return [child for child in children if alive(child.pid) and "-m" in child.cmdline()]


def test_a_lane_borrows_idle_memory_and_gives_it_back_as_jobs_end(project):
    lanes = {"heavy": pool(1, max_workers=2, memory="200MB"), "light": pool(3, memory="100MB")}
    project.write(TASKS, lanes, node=leaving(project, 510, workers=4))
    node = project.start()
    heavy = [project.enqueue("heavy", n, {"n": n}) for n in range(3)]
    borrowed = [project.noted_pid(f"heavy{n}") for n in range(2)]
    project.wait_for(lambda: len(workers_of(node)) == 3)  # two idle light workers were retired for it

    project.enqueue_range("light", 3)
    project.noted_pid("light0")
    assert all(map(alive, borrowed))
    project.wait_for(lambda: project.states()["running"] == 3)
    assert len(project.notes()) == 3

    project.open("heavy1")
    project.noted_pid("light1"), project.noted_pid("light2")
    project.wait_for_state(heavy[2], "waiting")
    for gate in ("heavy0", "heavy2", "light0", "light1", "light2"):
        project.open(gate)
    project.wait_for(lambda: project.states() == {"done": 6})
    assert [outcomes(project, job) for job in heavy] == [["done"]] * 3


def test_a_large_job_waits_for_its_memory_and_is_not_starved(project):
    tasks = """
    @app.task(lane="heavy", key=None, memory="380MB")
    def whole():
        note("whole")
        hold("whole")

    @app.task(lane="light", key=None)
    def light(n: int):
        note(f"light{n}")
        hold("light")
    """
    lanes = {"heavy": pool(memory="100MB"), "light": pool(2, memory="100MB")}
    project.write(tasks, lanes, node=leaving(project, 380, workers=3))
    project.start()
    project.enqueue_range("light", 6)
    project.wait_for(lambda: len(project.notes()) == 2)
    whole = project.enqueue("whole")
    project.wait_for_state(whole, "running")
    time.sleep(0.3)  # long enough for it to start, if it wrongly could
    assert "whole" not in project.notes()

    project.open("light")
    project.wait_for_note("whole")
    assert project.notes()[2:] == ["whole"]
    project.open("whole")
    project.wait_for(lambda: project.states() == {"done": 7})
    assert outcomes(project, whole) == ["done"]


def test_what_the_app_takes_at_import_counts_before_any_job_has_ended(project):
    ballast = 'if "child" in sys.argv[0]:\n    BALLAST = b"x" * 100_000_000\n'
    project.write(ballast + TASKS, {"heavy": pool(), "light": pool()}, node=leaving(project, 190, workers=2))
    node = project.start()
    project.enqueue("heavy", "first", {"n": 0})
    busy = project.noted_pid("heavy0")
    crowded_at = time.monotonic()

    def the_other_stays_away():
        """It may come back until the sizes are next worked out. In a loop it would be back at once."""
        nonlocal crowded_at
        if [worker.pid for worker in workers_of(node)] != [busy]:
            crowded_at = time.monotonic()
        return time.monotonic() - crowded_at > 1

    project.wait_for(the_other_stays_away)

    project.enqueue("light", "second", {"n": 0})
    project.open("heavy0"), project.open("light0")
    project.wait_for(lambda: project.states() == {"done": 2})
    assert project.value("select count(*) from lanes.attempts") == 2


def test_a_job_killed_for_memory_runs_again_with_more_until_the_budget_is_too_small(project):
    tasks = """
    @app.task(lane="heavy", key=None, attempts=1)
    def limited():
        code = "import time; held = b'x' * 70_000_000; time.sleep(60)"
        with subprocess.Popen([sys.executable, "-c", code]) as child:
            note("limited")
            hold("enough")
            child.kill()

    @app.task(lane="light", key=None)
    def unlimited(megabytes: int):
        held = b"x" * (megabytes * 1_000_000)
        hold("never") if megabytes > 300 else time.sleep(0.3)
    """
    project.write(
        tasks, {"heavy": pool(memory="80MB"), "light": pool()}, node=leaving(project, 300, workers=2)
    )
    limited = project.enqueue("limited")
    node = project.start()
    project.wait_for(lambda: project.notes() == ["limited"] * 2)
    project.open("enough")
    project.wait_for_state(limited, "done")
    killed, _ = project.attempts(limited)
    assert (killed.outcome, killed.charged) == ("memory", False)
    assert "more than its 80 MB" in killed.error

    roomy = project.enqueue("unlimited", "a", {"megabytes": 170})
    project.wait_for_state(roomy, "done")
    assert outcomes(project, roomy) == ["done"]

    hopeless = project.enqueue("unlimited", "b", {"megabytes": 360})
    project.wait_for_state(hopeless, "failed")
    assert set(outcomes(project, hopeless)) == {"memory"}
    assert "whole budget of 3" in project.job(hopeless).error
    assert node.stop() == 0
    assert project.value("select peak from lanes.footprints where task = 'unlimited'") > 170e6


def test_another_node_knows_what_a_job_needs_and_what_a_task_takes(project):
    tasks = """
    @app.task(lane="heavy", key=None)
    def grows():
        held = b"x" * 100_000_000
        time.sleep(0.3)

    @app.task(lane="light", key=None)
    def sleeps():
        time.sleep(0.1)
        return os.environ["OPENBLAS_NUM_THREADS"]
    """
    lanes = {"heavy": pool(memory="60MB"), "light": {"kind": "process"}}
    project.write(tasks, lanes, node={"cpus": 1})
    grows, sleeps = project.enqueue("grows"), project.enqueue("sleeps")
    start(project.url, f"id = {grows}")
    project.query(
        """select lanes.end_attempts('other', null, array[id], array[claim], '{waiting}', '{memory}',
                                     ages => '{0}', peaks => '{100000000}')
           from lanes.unfinished where id = %s""",
        [grows],
    )
    project.drain()
    assert outcomes(project, grows) == ["memory", "done"]
    assert project.job(sleeps).result == "1"

    act(project.url, "prune")
    budget = json.loads(project.command("check", "--json").stdout)["budget"]
    assert budget["enforcement"] == "watching"
    assert budget["lanes"]["light"]["max_workers"] > 2  # its jobs only wait


def test_compute_calls_count_as_demand(project):
    tasks = """
    def part(n):
        note_pid(f"part{n}")
        hold("parts")

    @app.task(lane="external", key=None)
    async def fan_out(ctx: lanes.Context):
        await asyncio.gather(ctx.compute(part, 0), ctx.compute(part, 1))
    """
    lanes = {"light": pool(max_workers=2), "external": {"kind": "async"}}
    project.write(tasks, lanes, node={"reserve_cpus": 0})
    job = project.enqueue("fan_out")
    project.start()
    assert project.noted_pid("part0") != project.noted_pid("part1")
    project.open("parts")
    project.wait_for_state(job, "done")


def test_a_reload_applies_sizes_and_partner_limits_and_a_bad_one_changes_nothing(project):
    tasks = TASKS + '\n@app.task(lane="external", key=None, partner="ledger")\nasync def call(n: int):\n'
    tasks += '    note(f"call{n}")\n    await hold_async("calls")\n'

    def configure(workers, concurrency, **sections):
        lanes = {"heavy": pool(workers, memory="100MB"), "light": pool(), "external": {"kind": "async"}}
        project.write(tasks, lanes, partners={"ledger": {"concurrency": concurrency}}, **sections)

    configure(1, 1)
    project.enqueue_range("heavy", 2), project.enqueue_range("call", 2)
    node = project.start()
    first = project.noted_pid("heavy0")
    project.wait_for_note("call0")

    configure(1000, 2, node={"memory": "2GB"})
    node.signal(signal.SIGHUP)
    node.wait_for_log("the old one stays. lanes.toml: [lanes.heavy] needs 1000 × 100 MB")
    assert project.states() == {"running": 2, "waiting": 2}

    configure(2, 2, log={"level": "debug"})
    node.signal(signal.SIGHUP)
    node.wait_for_log("changes, in log, wait for a restart")
    project.noted_pid("heavy1"), project.wait_for_note("call1")
    assert alive(first)
    for gate in ("heavy0", "heavy1", "calls"):
        project.open(gate)
    project.wait_for(lambda: project.states() == {"done": 4})
    assert project.value("select count(*) from lanes.attempts") == 4


def test_check_shows_the_budget_and_refuses_what_cannot_fit(project):
    lanes = {"heavy": pool(2, memory="200MB"), "light": pool(memory="100MB")}
    project.write(TASKS, lanes, node=leaving(project, 550, workers=3))
    shown = " ".join(project.command("check").stdout.split())
    for line in (
        "lane heavy 400 MB 2 × 200 MB",
        "= spare 50 MB",
        "limited by memory",
        "enforced by watching",
    ):
        assert line in shown

    project.write(TASKS, lanes, node=leaving(project, 450, workers=3))
    refused = project.command("run")
    assert refused.returncode == 2
    assert "Set workers = 1 in [lanes.heavy]" in refused.stderr
