import signal

import pytest

from tests.support.counting import effects, start_pair, wait_for_leases, wait_until_done, write_counting
from tests.support.pgbouncer import pooler


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_jobs_go_on_through_an_outage_longer_than_the_lease(fragile_project, own_server, mode):
    project = fragile_project
    clock = """
    @app.task(lane="external", key="k")
    async def outlast_lease():
        note("clock ready")
        await hold_async("outage")
        await asyncio.sleep(3.2)
        note("lease outlasted")
    """
    write_counting(project, clock, node={"lease": "3s"})
    nodes = [project.start("--node", "first")]
    ends_in_outage = start_pair(project, "outage")
    nodes.append(project.start("--node", "second"))
    ends_later = start_pair(project, "later", n=1)
    project.enqueue("outlast_lease")
    project.wait_for_note("clock ready")
    project.disconnect()
    own_server.stop(mode)
    project.open("outage")
    project.wait_for_note("lease outlasted")
    own_server.start()
    wait_until_done(project, ends_in_outage)
    wait_for_leases(project, 1)
    project.open("later")
    wait_until_done(project, ends_later)
    assert effects(project, ends_in_outage + ends_later) == [[1]] * 4
    assert [node.process.poll() for node in nodes] == [None, None]


def test_a_lost_answer_to_a_commit_or_a_claim_changes_nothing(project, proxy):
    write_counting(project, database={"url": proxy.url}, node={"lease": "1h"})
    node = project.start()
    jobs = []
    for n, answer in enumerate([b"COMMIT", b"claimed unheard"]):
        proxy.lose_answer(answer)
        jobs.append(project.enqueue("in_loop", f"claimed unheard {n}", {"n": n}))
        project.wait_for_state(jobs[-1], "done")
        project.wait_for(lambda n=n: proxy.answers_lost == n + 1)
    assert node.stop() == 0
    assert effects(project, jobs) == [[1], [1]]
    assert "nothing was written" not in node.log


def test_a_node_reconnects_when_packets_vanish(project, proxy):
    write_counting(project, database={"url": proxy.url}, node={"lease": "6s"})
    project.start()
    warm = project.enqueue("in_loop", 9, {"n": 9})
    project.wait_for_state(warm, "done")
    jobs = start_pair(project)
    proxy.swallow()
    project.open("go")
    jobs += [warm, project.enqueue("in_loop", 1, {"n": 1})]
    wait_until_done(project, jobs)
    assert effects(project, jobs) == [[1]] * 4


def test_a_listener_that_dies_silently_is_replaced(project, proxy):
    write_counting(project, database={"url": proxy.url}, node={"lease": "6s", "poll": "1h"})
    project.start()
    listeners = """
        select pid from pg_stat_activity where application_name = 'lanes listener' and datname = current_database()
    """
    project.wait_for(lambda: project.query(listeners))
    assert proxy.swallow("listener") == 1
    job = project.enqueue("in_loop", 1, {"n": 1})
    project.wait_for(lambda: len(project.query(listeners)) == 2)
    project.wait_for_state(job, "done")


def test_sigterm_works_while_packets_vanish(project, proxy):
    write_counting(project, database={"url": proxy.url}, node={"grace": "100ms", "lease": "3s"})
    node = project.start()
    start_pair(project)
    proxy.partition()
    node.signal(signal.SIGTERM)
    assert node.wait() == 0
    assert "Stopped without reaching the database" in node.log


def test_a_write_that_takes_long_is_not_taken_for_a_dead_connection(project):
    slow = """
    @app.task(lane="external", key="k")
    async def slow():
        return lanes.Sql("select pg_sleep(3.5)")
    """
    write_counting(project, slow, node={"lease": "3s"})
    project.enqueue("slow")
    assert "writer connection has gone silent" not in project.drain().log


def test_pgbouncer_works_in_session_mode_and_is_refused_in_transaction_mode(project):
    write_counting(project)
    job = project.enqueue("in_loop", 1, {"n": 1})
    with pooler(project.url, "transaction") as url:
        assert "pooler in transaction mode" in project.drain(status=2, LANES_DATABASE_URL=url).log
        assert project.spawn("dashboard", "--listen", "0", LANES_DATABASE_URL=url).wait() == 2
        assert "pooler in transaction mode" in project.nodes[-1].log
    with pooler(project.url, "session", size=30) as url:
        project.drain(LANES_DATABASE_URL=url)
    assert effects(project, [job]) == [[1]]


def test_a_read_that_an_outage_breaks_costs_no_attempt(project, proxy):
    reading = """
    @app.task(lane="external", key="{n}", attempts=1)
    async def reader(ctx: lanes.Context, n: int):
        await ctx.db.execute("select pg_sleep($1)", 600 if ctx.attempt == 1 else 0)
    """
    write_counting(project, reading, database={"url": proxy.url}, node={"lease": "3s"})
    project.start()
    sleeping = (
        "select count(*) from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()"
    )
    for n, fault in enumerate([proxy.cut, proxy.swallow]):
        job = project.enqueue("reader", n, {"n": n})
        project.wait_for(lambda n=n: project.value(sleeping) == n + 1)
        fault()
        project.wait_for_state(job, "done")
        assert [attempt.outcome for attempt in project.attempts(job)] == ["held", "done"]
