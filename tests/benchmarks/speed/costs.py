"""What ordinary jobs, many tasks and a busy node cost the machine and the database."""

import time
from functools import partial

import psycopg

import lanes
from tests.benchmarks.speed.contenders import Lanes, PgQueuer, Released
from tests.benchmarks.speed.rig import cpu_seconds, wait_until
from tests.support.postgres import query

# The first few bring the connections and the plans that the rest use.
_NAPS, _WARM_UP = 600, 100


def lone_jobs(rig, figures):
    def milliseconds(kind):
        rig.forget_starts()
        with kind(rig) as contender:
            contender.enqueue("nap", _NAPS)
            rig.checkpoint()
            with contender.workers(BENCH_ONE_BY_ONE="1"):
                rig.wait_for_start(_WARM_UP)
                before = cpu_seconds(rig.postmaster)
                rig.wait_for_start(_NAPS - 1)
                return 1000 * (cpu_seconds(rig.postmaster) - before) / (_NAPS - 1 - _WARM_UP)

    runs = {kind.name: partial(milliseconds, kind) for kind in (Lanes, Released, PgQueuer)}
    taken = figures.interleave(runs | {"two bare commits": partial(_bare_commits, rig)})
    figures.show("PostgreSQL's CPU for a job of 0.2 s that is claimed alone, ms", taken, 2)
    for other, target in ((Released.name, 1 / 3), (PgQueuer.name, 1)):
        figures.compare(f"lone job: lanes / {other}", taken["lanes"], taken[other], "at most", target)


def _bare_commits(rig):
    """The least that a claim and an acknowledgement can cost: a prepared update of one row each, at the same pace."""
    with rig.database() as url, psycopg.connect(url, autocommit=True, prepare_threshold=0) as connection:
        connection.execute("insert into results select n, 0 from generate_series(0, %s) n", [_NAPS])
        rig.checkpoint()
        for n in range(_NAPS):
            if n == _WARM_UP:
                before = cpu_seconds(rig.postmaster)
            for value in (1, 2):
                connection.execute("update results set value = %s where id = %s", [value, n])
            time.sleep(0.025)
        return 1000 * (cpu_seconds(rig.postmaster) - before) / (_NAPS - _WARM_UP)


def many_tasks(rig, figures, jobs=10_000):
    def seconds(tasks):
        rig.forget_starts()
        with Lanes(rig) as contender, contender.workers(BENCH_TASKS=str(tasks)) as node:
            query(contender.url, "insert into lanes.pauses values ('lane', 'external')")
            query(
                contender.url,
                """select count(lanes.enqueue('task_' || n %% %s, n::text, jsonb_build_object('n', n)))
                   from generate_series(0, %s) n""",
                [tasks, jobs - 1],
            )
            contender.enqueue("noop", 1, first=jobs)
            rig.wait_for_start(jobs)
            time.sleep(1)  # the last of the workers are still starting
            before = cpu_seconds(node, rig.postmaster)
            query(contender.url, "delete from lanes.pauses returning pg_notify('lanes', 'rescan')")
            contender.end_of(None, jobs + 1, rig.wait_for_starts(jobs))
            time.sleep(1.1)  # so that saving their timings is counted
            return cpu_seconds(node, rig.postmaster) - before

    taken = figures.interleave({f"{tasks} tasks": partial(seconds, tasks) for tasks in (50, 500)})
    figures.show(f"CPU seconds of the node and PostgreSQL for {jobs:,} async no-op jobs", taken, 2)
    figures.compare("500 tasks / 50 tasks", taken["500 tasks"], taken["50 tasks"], "at most", 2)


def sessions(rig, figures):
    others = """select count(*) from pg_stat_activity
                where datname = current_database()
                  and application_name ^@ 'lanes' and application_name <> 'lanes writer'"""

    def most(jobs=2400):
        rig.forget_starts()
        with Lanes(rig) as contender:
            tasks = contender.tasks
            kinds = [tasks.light.job, tasks.external.job, partial(tasks.heavy.job, size=1)]
            with lanes.connect_sync(contender.config) as queue:
                queue.enqueue_many(kinds[n % 3](n=n, seconds=0.02) for n in range(jobs))
            seen = []
            with contender.workers():
                wait_until(lambda: seen.append(query(contender.url, others)[0][0]) or rig.has_begun(jobs - 1))
            return max(seen)

    figures.show("A busy node with three lanes", {})
    figures.judge("sessions, beside the writer's", figures.interleave({"node": most})["node"], "at most", 6)
