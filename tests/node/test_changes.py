from tests.support.counting import effects, wait_until_done, write_counting


def test_a_replace_during_the_run_runs_afterwards_and_its_write_stands(project):
    project.query("create table t (id int primary key, v int)")
    project.write("""
        @app.task(lane="external", key="k")
        async def put(v: int):
            note(f"start {v}")
            await hold_async("go")
            note(f"end {v}")
            return [lanes.Upsert("t", {"id": 1, "v": v}, key=["id"]), then.job(v)]

        @app.task(lane="external", key="k")
        async def then(v: int):
            return v
    """)
    job = project.enqueue("put", args={"v": 1})
    node = project.spawn("run", "--drain")
    project.wait_for_note("start 1")
    project.enqueue("put", args={"v": 2}, replace=True)
    project.open("go")
    assert node.wait() == 0
    assert project.notes() == ["start 1", "end 1", "start 2", "end 2"]
    assert project.value("select v from t") == 2
    assert [(attempt.generation, attempt.number) for attempt in project.attempts(job)] == [(1, 1), (2, 1)]
    assert project.value("select result from lanes.jobs where task = 'then'") == 2


def test_a_task_that_this_node_does_not_know_waits_visibly_and_uncharged(project):
    write_counting(project)
    stranger = project.enqueue("from_the_next_release", priority=9)
    project.start()
    project.wait_for_state(project.enqueue("in_loop", 1, {"n": 1}), "done")
    assert (project.job(stranger).state, project.job(stranger).attempt) == ("waiting", 0)
    assert "no live node" in project.command("status").stdout.lower()


def test_a_wrong_clock_large_ids_and_attempt_1000_make_no_difference(project):
    an_hour_ahead = """
    import datetime

    class Skewed(datetime.datetime):
        @classmethod
        def now(cls, tz=None):
            return super().now(tz) + datetime.timedelta(hours=1)

    real_time, time.time, datetime.datetime = time.time, lambda: real_time() + 3600, Skewed

    @app.task(lane="external", key="k", attempts=2000, backoff=lanes.Backoff("10ms", most="50ms"))
    async def veteran(ctx: lanes.Context):
        assert ctx.attempt > 1000
    """
    write_counting(project, an_hour_ahead)
    project.query("select setval('lanes.job_ids', 2147483647)")
    project.query("select setval('lanes.claim_tokens', 2147483647)")
    veteran = project.enqueue("veteran")
    project.query("update lanes.unfinished set attempt = 999, failures = 999")
    jobs = [project.enqueue(task, 1, {"n": 1}) for task in ("in_worker", "in_loop")]
    later = project.enqueue("in_loop", 2, {"n": 2}, run_at=project.value("select now() + '30 min'"))
    project.drain()
    wait_until_done(project, [*jobs, veteran])
    assert effects(project, jobs) == [[1], [1]]
    assert (project.job(veteran).failures, project.job(later).state) == (1000, "waiting")
    assert project.value(
        "select bool_and(started_at between now() - '5 min'::interval and now()) from lanes.attempts"
    )


def test_a_node_prunes_old_jobs_but_keeps_their_keys_and_what_it_learned(project):
    write_counting(project, database={"keep_finished": "0s"})
    done, failed = project.enqueue("in_loop", 1, {"n": 1}), project.enqueue("in_loop", 2, {"n": "two"})
    node = project.start()
    project.wait_for(lambda: project.job(done).args is None)
    project.wait_for_state(failed, "failed")
    node.stop()
    assert (len(project.attempts(done)), len(project.attempts(failed))) == (0, 1)
    assert project.value("""select outcome from lanes.enqueue('in_loop', '1', '{"n": 1}')""") == "duplicate"
    assert project.query("select task from lanes.durations") == [("in_loop",)]
