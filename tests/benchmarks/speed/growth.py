"""How the rate of async no-op jobs holds up under what a real database meets, and what idling costs."""

import subprocess
import time
from functools import partial

import psycopg

from tests.benchmarks.speed.contenders import PYTHON, Lanes
from tests.benchmarks.speed.rates import drain
from tests.benchmarks.speed.rig import family
from tests.support.postgres import query
from tests.support.proxy import Proxy

TASK, JOBS = "async_noop", 100_000
_FINISHED = """
    with kept as (
        insert into lanes.jobs (id, task, key, args, args_bytes, state, ready, attempt,
                                enqueued_at, run_at, finished_at)
        select nextval('lanes.job_ids'), 'noop', n::text, jsonb_build_object('n', n), 30, 'done', true, 1, at, at, at
        from generate_series(1, %(jobs)s) n, lateral (select now() - (%(jobs)s - n) * interval '0.4 s' as at) moment
        returning id, finished_at
    )
    insert into lanes.attempts (job_id, claim, started_at, generation, number, elapsed, compute,
                                charged, outcome, task, node)
    select id, 0, finished_at, 1, 1, 0.001, 0.001, false, 'done', 'noop', 'past' from kept
"""


def _rate(contender, jobs=JOBS):
    contender.enqueue(TASK, jobs)
    memory = []
    rate = drain(contender, TASK, jobs, lambda node: memory.append(node.memory_info().rss / 2**20))
    return {"rate": rate, "memory": max(memory)}


def _plain(rig, jobs=JOBS):
    with Lanes(rig) as contender:
        return _rate(contender, jobs)


def _under_snapshot(rig):
    with Lanes(rig) as contender, psycopg.connect(contender.url) as backup:
        backup.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        backup.execute("select count(*) from lanes.jobs")
        return _rate(contender, 2 * JOBS)


def _second_night(rig):
    with Lanes(rig) as contender:
        query(contender.url, _FINISHED, {"jobs": 2 * JOBS})
        query(contender.url, "vacuum analyze")
        return _rate(contender)


def _far_away(rig, delay):
    with Lanes(rig) as contender, Proxy(contender.url) as proxy:
        contender.enqueue(TASK, JOBS)
        contender.configure(proxy.url)
        proxy.delay = delay
        return {"rate": drain(contender, TASK, JOBS)}


def _judge(figures, runs, targets):
    taken = figures.interleave(runs)
    base = next(iter(runs))
    figures.show("Async no-op jobs a second", {name: taken[name, "rate"] for name in runs})
    for name, target in targets.items():
        figures.compare(f"{name} / {base}", taken[name, "rate"], taken[base, "rate"], "at least", target)
    if memory := {name: taken[name, "memory"] for name in runs if (name, "memory") in taken}:
        figures.show("The supervisor's peak memory (RSS), MiB", memory)


def backlog(rig, figures):
    runs = {"100,000 waiting": partial(_plain, rig), "1,000,000 waiting": partial(_plain, rig, 10 * JOBS)}
    _judge(figures, runs, {"1,000,000 waiting": 0.85})


def history(rig, figures):
    def with_history():
        old.configure()
        figures = _rate(old)
        query(old.url, "delete from lanes.jobs where task = %s", [TASK])
        return figures

    with Lanes(rig) as old:
        query(old.url, _FINISHED, {"jobs": 50 * JOBS})
        query(old.url, "vacuum analyze")
        runs = {"none kept": partial(_plain, rig), "5,000,000 kept": with_history}
        _judge(figures, runs, {"5,000,000 kept": 0.85})
        old.configure()
        _time_commands(rig, figures, "with 5,000,000 jobs kept", "status")


def statistics(rig, figures):
    runs = {
        "plain": partial(_plain, rig),
        "under a snapshot": partial(_under_snapshot, rig),
        "second night": partial(_second_night, rig),
    }
    _judge(figures, runs, {"under a snapshot": 0.8, "second night": 0.8})


def distance(rig, figures):
    runs = {"through a proxy": partial(_far_away, rig, 0), "5 ms more": partial(_far_away, rig, 0.005)}
    _judge(figures, runs, {"5 ms more": 0.7})


def _time_commands(rig, figures, title, *commands):
    def timed(command):
        began = time.perf_counter()
        subprocess.run([PYTHON, "-m", "lanes", command], cwd=rig.folder, capture_output=True, check=True)
        return time.perf_counter() - began

    times = figures.interleave({f"lanes {command}": partial(timed, command) for command in commands})
    figures.show(f"Seconds for a command, {title}", times, 2)


def idle(rig, figures):
    def cpu_seconds():
        return sum(sum(process.cpu_times()[:4]) for process in family(node))

    def percent(seconds=10):
        before = cpu_seconds()
        time.sleep(seconds)
        return 100 * (cpu_seconds() - before) / seconds

    rig.forget_starts()
    with Lanes(rig) as contender, contender.workers() as node:
        contender.enqueue("noop", 1)
        rig.wait_for_start(0)
        time.sleep(2)
        shares = figures.interleave({"idle": percent})["idle"]
        figures.show("An idle node with its workers", {})
        figures.judge("idle: % of a core", shares, "at most", 1)
        _time_commands(rig, figures, "beside it", "--help", "status")
