"""Ordinary uses of threads, processes, signals and descriptors harm neither the node nor other jobs."""

import pytest

from tests.support.project import ASYNC, PROCESS, alive

LEFTOVERS = """
    import resource
    KEPT = []

    def leave(what):
        match what:
            case "folder":
                os.chdir("/")
            case "alarm":
                signal.alarm(1)
            case "umask":
                os.umask(0o777)
            case "children":
                signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            case "output":
                sys.stdout.close()
            case "limit":
                resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
            case "descriptors":
                resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
                try:
                    while True:
                        KEPT.append(open(os.devnull))
                except OSError:
                    pass

    def look():
        print("looking")
        with open("seen", "w") as file:
            file.write("x")
        return [os.getcwd(), os.umask(0o22) != 0o777, signal.alarm(0), subprocess.call("false")]

    @app.task(lane="heavy", key="{what}", attempts=1)
    def in_worker(what: str):
        return look() if what.startswith("after") else leave(what)

    @app.task(lane="external", key="{what}", attempts=1)
    async def in_loop(what: str):
        return look() if what.startswith("after") else leave(what)
"""
OF_ANY_JOB = ["folder", "alarm", "umask", "children"]


@pytest.mark.parametrize(
    ("task", "kinds"),
    [("in_worker", [*OF_ANY_JOB, "output", "limit", "descriptors"]), ("in_loop", OF_ANY_JOB)],
)
def test_what_a_job_leaves_in_its_process_does_not_reach_the_next(project, task, kinds):
    project.write(LEFTOVERS, {"heavy": PROCESS, "external": ASYNC | {"slots": 1}})
    for kind in kinds:
        for what in (kind, f"after {kind}"):
            project.enqueue(task, what, {"what": what}, estimate=1)
    project.drain()
    seen = dict(project.query("select key, result from lanes.jobs where key like 'after%'"))
    assert seen == {f"after {kind}": [str(project.folder), True, 0, 1] for kind in kinds}


def test_the_children_of_async_jobs_neither_stop_the_node_nor_outlive_it(project):
    project.write("""
        import multiprocessing

        @app.task(lane="external", key="{n}", attempts=1)
        async def pooled(n: int):
            def total():
                with multiprocessing.get_context("fork").Pool(2) as pool:
                    return sum(pool.map(abs, range(10)))
            child = multiprocessing.get_context("fork").Process(target=hold, args=["never"])
            child.start()
            child.terminate()
            await asyncio.to_thread(child.join)
            return [child.exitcode, await asyncio.to_thread(total)]

        @app.task(lane="external", key="k", attempts=1)
        async def forks():
            if not (child := os.fork()):
                sys.exit(7)
            return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

        @app.task(lane="external", key="k")
        async def leaves():
            if not (child := os.fork()):
                hold("never")
            note_pid("fork", child)
            note_pid("program", subprocess.Popen(["sleep", "600"]).pid)
    """)
    project.enqueue_range("pooled", 3)
    project.enqueue("forks")
    project.enqueue("leaves")
    node = project.start()
    project.wait_for(lambda: project.states() == {"done": 5})
    results = [result for (result,) in project.query("select result from lanes.jobs order by id")]
    assert results == [[-15, 45]] * 3 + [7, None]
    assert "Stopping" not in node.log and node.process.poll() is None

    left = [project.noted_pid("fork"), project.noted_pid("program")]
    node.kill()
    project.wait_for(lambda: not any(map(alive, left)))
    project.drain()


def test_a_job_can_take_neither_the_stop_signal_nor_another_job_by_an_alarm(project):
    project.write("""
        @app.task(lane="external", key="k", attempts=1)
        async def meddles():
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, print)
            os.kill(os.getpid(), signal.SIGUSR1)
            signal.signal(signal.SIGALRM, lambda *_: 1 / 0)
            signal.alarm(100)
            await asyncio.sleep(0.3)
            return signal.alarm(0)
    """)
    job, node = project.enqueue("meddles"), project.start()
    project.wait_for_state(job, "done")
    assert project.job(job).result == 0
    assert node.stop() == 0


def test_hung_threads_stop_neither_the_memory_watch_nor_other_jobs_threads(project):
    project.write("""
        @app.task(lane="external", key="k")
        async def hangs():
            await asyncio.gather(*(asyncio.to_thread(lambda: (note("thread"), hold("go"))) for _ in range(100)))

        @app.task(lane="external", key="k")
        async def quick():
            return await asyncio.to_thread(abs, -1)

        @app.task(lane="heavy", key="k", memory="100MB")
        def hog(ctx: lanes.Context):
            if ctx.attempt == 1:
                subprocess.run([sys.executable, "-c", "import time; kept = b'x' * 200_000_000; time.sleep(600)"])
    """)
    hangs = project.enqueue("hangs")
    project.start()
    project.wait_for_note("thread")
    quick, hog = project.enqueue("quick"), project.enqueue("hog")
    project.wait_for(lambda: project.states()["done"] == 2)
    assert project.job(quick).result == 1
    assert [attempt.outcome for attempt in project.attempts(hog)] == ["memory", "done"]
    assert len(project.notes()) <= 32
    project.open("go")
    project.wait_for_state(hangs, "done")
    assert len(project.notes()) == 100


def test_a_spell_without_descriptors_costs_no_job_an_attempt_and_no_timeout_is_lost(project):
    project.write("""
        import resource

        @app.task(lane="heavy", key="k", timeout="1s", backoff="10ms")
        def hangs(ctx: lanes.Context):
            if ctx.attempt == 1:
                note_pid("worker")
                hold("never")

        @app.task(lane="external", key="k")
        async def greedy():
            resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))
            files, until = [], time.monotonic() + 3
            while time.monotonic() < until:
                try:
                    files.append(open(os.devnull))
                except OSError:
                    os.makedirs("starved", exist_ok=True)
                    await asyncio.sleep(0.001)

        @app.task(lane="external", key="k", attempts=1)
        async def modest():
            while not os.path.exists("starved"):
                await asyncio.sleep(0.01)
            for file in [open(os.devnull) for _ in range(20)]:
                file.close()
    """)
    hangs, modest, node = project.enqueue("hangs"), project.enqueue("modest"), project.start()
    worker = project.noted_pid("worker")
    project.enqueue("greedy")
    project.wait_for(lambda: project.states() == {"done": 3})
    assert [attempt.outcome for attempt in project.attempts(hangs)] == ["timeout", "done"]
    assert not alive(worker)
    assert project.attempts(modest)[0].outcome == "held"
    assert node.stop() == 0


def test_a_duty_that_raises_is_started_again(project):
    project.write("""
        from lanes.execution.async_lane import AsyncLane
        check_running, faults = AsyncLane.check_running, [OSError("a fault")]

        def once(lane, now):
            if faults:
                raise faults.pop()
            check_running(lane, now)
        AsyncLane.check_running = once

        @app.task(lane="external", key="k", timeout="100ms", attempts=1)
        async def hangs():
            await hold_async("never")
    """)
    job = project.enqueue("hangs")
    node = project.drain(status=1)
    assert "Watching for timeouts failed, and will be tried again: OSError: a fault" in node.log
    assert "timeout" in project.job(job).error
