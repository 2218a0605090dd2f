import time
from itertools import pairwise

import psycopg
import pytest

from lanes.testing.partner import Answer, FakePartner
from tests.support.nodes import QUICK, node_of, slots, start_nodes, wait_until_all_done
from tests.support.proxy import Proxy

TASKS = """
    @app.task(lane="external", key="{n}", backoff="50ms")
    async def export(ctx: lanes.Context, n: int):
        await ctx.partner("ledger").post("/", json=os.environ["NODE"], call="export")
"""
VENDOR = """
    import lanes.partners.gate
    lanes.partners.gate._STAND_BACK_SECONDS = 1

    @app.task(lane="external", key="{n}", partner="ledger", attempts=1)
    async def vendor(n: int):
        note(f"began {n} on {os.environ['NODE']}")
        try:
            await hold_async("go")
        finally:
            note(f"ended {n} on {os.environ['NODE']}")

    @app.task(lane="external", key="{n}")
    async def plain(n: int):
        pass
"""


@pytest.fixture
def partner():
    with FakePartner() as fake:
        yield fake


def write(project, partner, tasks=TASKS, places=8, node=None, **limits):
    ledger = {"url": partner.url, "concurrency": 6} | limits
    project.write(tasks, slots(places), partners={"ledger": ledger}, node=QUICK | (node or {}))


def test_the_limit_holds_through_a_join_and_a_kill_and_one_node_can_use_all_of_it(project, partner):
    write(project, partner, node={"lease": "2s"}, timeout="2s")
    partner.answer = Answer(delay=0.1)
    (first,) = start_nodes(project, "a")
    project.enqueue_range("export", 3000)
    project.wait_for(lambda: partner.in_flight == 6)
    start_nodes(project, "b")
    project.wait_for(lambda: sum(request.json() == "b" for request in partner.requests) > 10)
    first.kill()
    project.wait_for(lambda: all(request.json() == "b" for request in partner.requests[-12:]))
    project.wait_for(lambda: partner.in_flight == 6)
    assert partner.peak_concurrency == 6


def test_a_restart_on_the_same_host_waits_for_its_permits_only_as_long_as_a_request_takes(project, partner):
    write(project, partner, TASKS + VENDOR, concurrency=1, timeout="10m")
    partner.script(Answer(delay=1.5), Answer(delay=600))
    (node,) = start_nodes(project, "a")
    project.enqueue_range("export", 2)
    project.wait_for(lambda: len(partner.requests) == 2)
    reports = project.value("select serial from lanes.permits")
    project.wait_for(lambda: project.value("select serial from lanes.permits") > reports + 1)
    node.kill()
    start_nodes(project, "a")
    project.open("go")
    project.enqueue("vendor", 1, {"n": 1})
    wait_until_all_done(project)
    assert partner.requests[2].at - partner.requests[1].at > 1.5


def test_requests_cost_no_round_trip_and_stop_when_the_node_is_cut_off(project, partner):
    tasks = """
        @app.task(lane="external", key="{n}")
        async def export(ctx: lanes.Context, n: int):
            while True:
                await ctx.partner("ledger").get("/")
    """
    write(project, partner, tasks, node={"lease": "2s"})
    with Proxy(project.url) as proxy:
        start_nodes(project, "a", LANES_DATABASE_URL=proxy.url)
        project.enqueue_range("export", 2)
        project.wait_for(lambda: len(partner.requests) > 500)
        assert project.value("select serial from lanes.permits") < len(partner.requests) / 5
        proxy.partition()
        project.wait_for(lambda: time.monotonic() - partner.requests[-1].at > 1.5)
        sent = len(partner.requests)
        proxy.heal()
        proxy.cut()
        project.wait_for(lambda: len(partner.requests) > sent)


def test_rate_pause_and_breaker_are_shared(project, partner):
    write(project, partner, rate="20/s")
    nodes = start_nodes(project, "a", "b")
    began = time.monotonic()
    for node in "ab":
        project.enqueue_range("export", 15, ord(node) * 100, node=node)
    wait_until_all_done(project)
    assert partner.requests[-1].at - began >= 29 / 20

    partner.script(Answer(429, headers={"Retry-After": "2"}))
    project.enqueue("export", 1, {"n": 1}, node="a")
    project.wait_for(lambda: project.value("select count(paused_until) from lanes.partners"))
    project.enqueue("export", 2, {"n": 2}, node="b")
    wait_until_all_done(project)
    refused, *later = partner.requests[30:]
    assert len(later) == 2
    assert min(request.at for request in later) - refused.at >= 1.95

    partner.go_down()
    project.enqueue("export", 3, {"n": 3}, node="a")
    nodes[1].wait_for_log("Partner ledger is down")
    partner.answer, before = 503, len(partner.requests)
    partner.come_up()
    project.enqueue_range("export", 10, 4)
    project.wait_for(lambda: len(partner.requests) >= before + 2)
    assert all(b.at - a.at > 0.4 for a, b in pairwise(partner.requests[before:]))
    partner.answer = 200
    wait_until_all_done(project)
    nodes[1].wait_for_log("Partner ledger is back")
    assert project.value("select sum(failures) from lanes.jobs") == 0


def test_a_job_that_holds_a_permit_is_stopped_before_another_node_gets_it(project, partner):
    write(project, partner, VENDOR, places=1, node={"lease": "2s"}, concurrency=1, timeout="100ms")
    with Proxy(project.url) as proxy:
        start_nodes(project, "a", LANES_DATABASE_URL=proxy.url)
        project.enqueue("vendor", 1, {"n": 1})
        project.wait_for_note("began 1 on a")
        start_nodes(project, "b")
        waiting = project.enqueue("vendor", 2, {"n": 2})
        project.wait_for_state(waiting, "running")
        # It does not keep the only place of its node while the permit is in use elsewhere.
        assert node_of(project, project.enqueue("plain", 1, {"n": 1})) == "b"
        proxy.partition()
        project.wait_for_note("ended 1 on a")
        project.open("go")
        wait_until_all_done(project)
    assert project.notes()[:2] == ["began 1 on a", "ended 1 on a"]


def test_write_sessions_is_a_limit_over_all_nodes(project):
    project.write(
        """
        @app.task(lane="external", key="{n}")
        async def store(n: int):
            return lanes.Sql("select slow_write()")
        """,
        slots(4),
        database={"write_sessions": 2},
    )
    project.query(
        """create function slow_write() returns void language plpgsql set lock_timeout = 0
           as $$ begin perform pg_advisory_xact_lock_shared(7); end $$"""
    )
    writing = """select count(*) from pg_stat_activity
                 where datname = current_database() and application_name like 'lanes writer%%' and wait_event = %s"""
    at_the_gate = """select count(*) from pg_locks l join pg_database d on d.oid = l.database
                     where datname = current_database() and locktype = 'advisory' and objid = 7 and not granted"""
    start_nodes(project, "a", "b")
    with psycopg.connect(project.url) as gate:
        gate.execute("select pg_advisory_xact_lock(7)")
        for n in (1, 2):
            project.enqueue("store", n, {"n": n}, node="a")
            project.wait_for(lambda n=n: project.value(at_the_gate) == n)
        project.enqueue("store", 3, {"n": 3}, node="b")
        project.wait_for(lambda: project.value(writing, ["PgSleep"]))
        assert project.value(at_the_gate) == 2
    wait_until_all_done(project)


def test_a_job_is_blamed_when_the_partner_serves_only_other_nodes(project, partner):
    write(project, partner)
    partner.answer = lambda request: 503 if request.json() == "a" else Answer(delay=0.05)
    start_nodes(project, "a", "b")
    project.enqueue_range("export", 3000, 1, node="b")
    bad = project.enqueue("export", 0, {"n": 0}, node="a")
    project.wait_for_state(bad, "failed")
    assert "while it serves other requests" in project.job(bad).error
