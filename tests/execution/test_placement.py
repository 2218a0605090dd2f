import json
import os
import signal
import subprocess
from contextlib import contextmanager

from lanes.policy.placement import shard_owner
from tests.support.nodes import QUICK, node_of, slots, start_nodes, wait_until_all_done
from tests.support.project import execute

TASKS = """
    @app.task(lane="external", key="{n}", placement="shard", shard=lambda n: n % 20)
    async def warm(n: int):
        pass

    @app.task(lane="external", key="{n}", placement="least-loaded")
    async def roomy(n: int):
        return plain.job(n=n).options(node="small")

    @app.task(lane="external", key="{n}")
    async def plain(n: int, gate: str = ""):
        note(f"began {n}")
        gate and await hold_async(gate)

    @app.task(lane="external", key="{n}")
    async def parent(n: int):
        return plain.job(n=n)
"""


def homes(project, since):
    rows = project.query(
        """select distinct key::int %% 20 as shard, a.node
           from lanes.jobs j join lanes.attempts a on a.job_id = j.id where key::int >= %s""",
        [since],
    )
    assert len(rows) == 20, "A shard ran on two nodes."
    return {str(shard): node for shard, node in rows}


def owned_by(node, nodes):
    return next(n for n in range(20) if shard_owner(str(n), nodes) == node)


def test_a_shard_stays_on_its_node_and_only_the_shards_of_a_node_that_comes_or_goes_move(project):
    project.write(TASKS, slots(4), node=QUICK | {"placement_wait": "10m"})

    def run_round(number):
        project.enqueue_range("warm", 200, 200 * number)
        wait_until_all_done(project)
        return homes(project, 200 * number)

    start_nodes(project, "a", "b")
    two = run_round(0)
    (third,) = start_nodes(project, "c")
    three = run_round(1)
    assert set(two.values()) == {"a", "b"}
    assert {three[shard] for shard in two if two[shard] != three[shard]} == {"c"}

    # What was dealt to a node that has died since is dealt again, with no wait.
    third.signal(signal.SIGSTOP)
    project.enqueue_range("warm", 200, 400)
    sent = sum(node == "c" for node in three.values()) * 10
    project.wait_for(
        lambda: (
            project.value(
                "select count(*) from lanes.unfinished where node = 'c' and not pinned and claim is null"
            )
            == sent
        )
    )
    third.kill()
    project.query("update lanes.nodes set stopped_at = now() where name = 'c'")
    wait_until_all_done(project)
    assert homes(project, 400) == two
    assert project.value("select max(attempt) from lanes.jobs") == 1


def test_a_job_waits_for_a_busy_node_only_for_the_set_time_and_an_urgent_one_not_at_all(project):
    project.write(TASKS, slots(1), node=QUICK | {"placement_wait": "1s"})
    start_nodes(project, "a", "b")
    project.enqueue("plain", 0, {"n": 0, "gate": "never"}, node="a")
    project.wait_for_note("began 0")
    n = owned_by("a", "ab")
    job = project.enqueue("warm", n, {"n": n})
    assert node_of(project, job) == "b"
    assert project.attempts(job)[0].queued >= 1
    urgent = project.enqueue("warm", n + 20, {"n": n + 20}, urgent=True)
    assert node_of(project, urgent) == "b"
    assert project.attempts(urgent)[0].queued < 1


@contextmanager
def on_one_core():
    """Processes that are started inside keep to that core."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def test_least_loaded_goes_by_memory_and_by_the_cores_that_other_programs_leave(project):
    project.write(TASKS, slots(2), node=QUICK | {"placement_wait": "10m", "lease": "4s"})
    # The nodes share this machine, so the test overrides some of what they measure.
    project.query(
        """create table loads (name text, load jsonb);
           create function pretend() returns trigger language plpgsql as $$ begin
               new.load := new.load || (select load from public.loads where name = new.name); return new;
           end $$;
           create trigger pretend before update on lanes.nodes for each row execute function pretend()"""
    )
    machine = {"cpus": 1, "memory": 8 * 10**9, "free_memory": 8 * 10**9}

    def publish(**changes):
        project.query("truncate loads")
        for name, change in changes.items():
            project.query("insert into loads values (%s, %s)", [name, json.dumps(machine | change)])
        project.query("update lanes.nodes set name = name")

    def goes_to(n):
        job = project.enqueue("roomy", n, {"n": n})
        wait_until_all_done(project)
        return node_of(project, job)

    publish(small={"free_cpus": 0.3}, large={})
    start_nodes(project, "small")
    project.launch = execute  # a fork of the warm process would keep all of its cores
    with on_one_core():
        start_nodes(project, "large")
        # At the lowest priority it takes only what is idle, and slows no other test.
        foreign = subprocess.Popen(["nice", "-n", "19", "sh", "-c", "while :; do :; done"])
    try:
        free_cores = "select (load -> 'free_cpus')::float8 from lanes.nodes where name = 'large'"
        project.wait_for(lambda: project.value(free_cores) < 0.05)
        assert {goes_to(n) for n in range(3)} == {"small"}
    finally:
        foreign.kill()
        foreign.wait()
    publish(small={"free_cpus": 1, "free_memory": 10**9}, large={"free_cpus": 0.5})
    assert {goes_to(n) for n in range(3, 6)} == {"large"}
    project.enqueue_range("roomy", 30, 8)
    wait_until_all_done(project)
    assert project.query("select distinct node from lanes.attempts where task = 'plain'") == [("small",)]


def test_a_job_sent_to_a_node_waits_for_it_and_is_shown_meanwhile(project, cli):
    project.write(TASKS, slots(1), node=QUICK)
    job = project.enqueue("parent", 1, {"n": 1}, node="b")
    moved = project.enqueue("plain", 2, {"n": 2}, node="gone")
    log = project.drain("--node", "a", status=1).log
    assert "parent: 1 job that no live node can take" in log
    assert "parent has 1 job waiting for node b, which is not live." in cli("status").out
    assert cli("show", job, "--json").json["for_node"] == "b"

    project.enqueue("plain", 2, {"n": 2}, replace=True)
    project.drain("--node", "b")
    assert [node_of(project, each) for each in (job, moved)] == ["b", "b"]
    assert project.value("select for_node from lanes.jobs where task = 'plain' and key = '1'") is None


def test_an_urgent_job_passes_the_jobs_that_were_claimed_ahead(project):
    project.write(
        """
        @app.task(lane="external", key="{n}")
        async def tiny(n: int):
            note(n)
            await asyncio.sleep(0.02)
        """,
        slots(1),
    )
    start_nodes(project, "a")
    project.enqueue_range("tiny", 3000, estimate=0.0001)
    project.wait_for(lambda: project.states()["running"] > 500)
    urgent = project.enqueue("tiny", "urgent", {"n": -1}, urgent=True, estimate=60)
    begun = len(project.notes())
    project.wait_for_state(urgent, "done")
    # At the back it would wait for 2 s of them, when the rest are given back.
    assert project.notes().index("-1") - begun < 50
