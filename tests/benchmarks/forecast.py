"""`make bench-forecast`: how right, how timely and how cheap the forecast is.

ARGS names the parts to run: nights, alert, million.
"""

import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

import psutil

from lanes.db.embedded import EmbeddedServer
from lanes.testing.partner import Answer, FakePartner
from tests.benchmarks.forecast_nights import CORES, NIGHTS, REPLY_SECONDS, REQUESTS, TASKS, alike
from tests.support.project import Project

LEARNING_SHARE = 0.5
FIRST_SEED = 1000
# A night is run again if other programs took more than this share of the cores while it was learned or run.
DISTURBED, TRIES = 0.04, 3
MILLION = 1_000_000


@contextmanager
def fresh_project(url):
    project = Project(Path(tempfile.mkdtemp()), url)
    try:
        project.write(TASKS)
        project.query("drop schema if exists lanes cascade")
        assert project.command("migrate").returncode == 0
        yield project
    finally:
        project.close()
        shutil.rmtree(project.folder)


def configure(project, partner, heavy, **sections):
    lanes = {
        "heavy": {"kind": "process", **heavy},
        "light": {"kind": "process", "workers": 2},
        "external": {"kind": "async", "slots": 8},
    }
    partners = {"ledger": {"url": partner.url, "concurrency": REQUESTS}}
    project.write(TASKS, lanes, node={"reserve_cpus": 0}, partners=partners, **sections)


def window(seconds):
    now = datetime.now(UTC)
    return {"opens": f"{now:%H:%M:%S}", "deadline": f"{now + timedelta(seconds=seconds):%H:%M:%S}"}


def enqueue(project, label, jobs):
    rows = [
        {"task": task, "key": f"{label}{n}", "size": size, "args": {"cpu": cpu}}
        for n, (task, cpu, size) in enumerate(jobs)
    ]
    for row in rows:
        if row["task"] == "book":
            row["args"]["n"] = row["key"]
    project.query("select from lanes.enqueue_jobs(%s::jsonb)", [json.dumps(rows)])


def plan(project):
    ran = project.command("plan", "--json")
    assert ran.stdout, ran.stderr
    return json.loads(ran.stdout)


def drain_watching(project):
    """Returns the share of the cores that other programs took meanwhile."""
    postgres = psutil.Process(project.value("select pg_backend_pid()")).parent()

    def foreign_seconds():
        own, machine = sum(os.times()[:4]), psutil.cpu_times()
        for process in (postgres, *postgres.children()):
            with suppress(psutil.NoSuchProcess):
                own += sum(process.cpu_times()[:4])
        return machine.user + machine.nice + machine.system + machine.steal - own

    before, began = foreign_seconds(), time.monotonic()
    project.drain()
    return max(0, foreign_seconds() - before) / (time.monotonic() - began) / CORES


def run_night(url, night, random):
    """The real length, the plan that was made before it from other jobs, and what other programs took."""
    with fresh_project(url) as project, FakePartner(Answer(delay=REPLY_SECONDS)) as partner:
        configure(project, partner, night.heavy)
        enqueue(project, "past", night.jobs(random, LEARNING_SHARE))
        others = drain_watching(project)
        enqueue(project, "tonight", night.jobs(random, 1))
        planned, since = plan(project), project.value("select now()")
        others = max(others, drain_watching(project))
        took = project.value(
            """select date_part('epoch', (select max(finished_at) from lanes.jobs) - min(started_at))
               from lanes.attempts where started_at > %s""",
            [since],
        )
        return took, planned, others


def luck_of_the_draw(night, random):
    """How much more CPU the jobs that are learned from want than tonight's. Sizes would tell the planner."""
    past, tonight = night.jobs(random, LEARNING_SHARE), night.jobs(random, 1)
    if any(size for _, _, size in past):
        return ""
    return f"{sum(job[1] for job in past) / LEARNING_SHARE / sum(job[1] for job in tonight) - 1:+.1%}"


def nights(url):
    print(
        f"{'night':<14} {'took':>7} {'forecast':>9} {'error':>7} {'draw':>7} {'naive':>8} {'error':>7}  decided by"
    )
    errors, naive_errors = [], []
    for seed, night in enumerate(NIGHTS, FIRST_SEED):
        for _ in range(TRIES):
            took, planned, others = run_night(url, night, Random(seed))
            if others <= DISTURBED:
                break
            print(f"{night.name:<14} disturbed: other programs took {others:.0%} of the cores", flush=True)
        likely, naive = planned["finish_seconds"], planned["by_hand"]["naive_seconds"]
        errors.append(abs(likely / took - 1))
        naive_errors.append(abs(naive / took - 1))
        print(
            f"{night.name:<14} {took:>5.1f} s {likely:>7.1f} s {likely / took - 1:>+7.1%} "
            f"{luck_of_the_draw(night, Random(seed)):>7} "
            f"{naive:>6.1f} s {naive / took - 1:>+7.0%}  {planned['bottleneck']}",
            flush=True,
        )
    for name, found in (("Forecast", errors), ("Naive", naive_errors)):
        print(f"{name}: median error {statistics.median(found):.1%}, worst {max(found):.1%}.")
    return statistics.median(errors) <= 0.05 and max(errors) <= 0.15


def alert(url):
    """Work for 26 s in a window of 40 s. After a quarter of it, replies take twice as long."""
    jobs = round(26 * REQUESTS / REPLY_SECONDS)
    with (
        fresh_project(url) as project,
        FakePartner(Answer(delay=REPLY_SECONDS)) as partner,
        FakePartner() as hook,
    ):
        configure(project, partner, {})
        enqueue(project, "past", alike(Random(0), "export", 120, 0.001))
        project.drain()
        enqueue(project, "tonight", alike(Random(1), "export", jobs, 0.001))
        deadline = time.monotonic() + 40 - time.time() % 1
        configure(project, partner, {}, window=window(40), alerts={"webhook": hook.url})
        project.start()
        project.wait_for(lambda: len(partner.requests) > 120 + jobs / 4)
        false_alarms = len(hook.requests)
        partner.answer, slowed = Answer(delay=2 * REPLY_SECONDS), time.monotonic()
        project.wait_for(lambda: len(hook.requests) > false_alarms)
        sent = hook.requests[false_alarms]
    after, left = sent.at - slowed, deadline - slowed
    print(f"Alert {after:.1f} s after the partner slowed, with {left:.1f} s left then: {after / left:.0%}.")
    print(f"  {sent.json()['text']}\n  False alarms before: {false_alarms}.")
    return sent.json()["kind"] == "danger" and after < left / 2 and not false_alarms


def million(url):
    with fresh_project(url) as project:
        project.write(
            '@app.task(lane="external", key=None)\nasync def tiny(): ...',
            {"external": {"kind": "async", "slots": 64}},
            window=window(8 * 3600),
        )
        for start, count in ((0, 2000), (2000, MILLION)):
            project.drain()
            project.query(
                """select from generate_series(%s::int, %s::int, 2000) first, lanes.enqueue_jobs((
                       select jsonb_agg(jsonb_build_object('task', 'tiny', 'key', n::text, 'args', '{}'::jsonb,
                                                           'size', 1 + n %% 1000))
                       from generate_series(first, first + 1999) n)) limit all""",
                [start, start + count - 1],
            )
        began = time.monotonic()
        assert plan(project)["jobs"] == {"tiny": MILLION}
        planning = time.monotonic() - began
        print(f"`lanes plan` on {MILLION:,} waiting jobs: {planning:.1f} s.", flush=True)
        began = time.monotonic()
        assert project.command("status").returncode == 0
        print(f"`lanes status` on them: {time.monotonic() - began:.1f} s.", flush=True)
        return cost_of_forecasts(project) < 0.02 and planning < 10


def cost_of_forecasts(project):
    """Empty jobs keep the supervisor and the database busy, so these lanes have the most to lose."""

    def pace(until):
        began = project.value("select clock_timestamp()")
        until()
        return began, project.value("select clock_timestamp()")

    def one_forecast():
        made = project.value("select count(*) from lanes.forecasts")
        project.query("update lanes.forecast_turn set next_at = now()")
        while project.value("select count(*) from lanes.forecasts") == made:
            time.sleep(0.2)

    project.query("update lanes.forecast_turn set next_at = 'infinity', early_at = null")
    node = project.start()
    time.sleep(2)
    quiet, busy = [pace(lambda: time.sleep(3))], []
    for _ in range(3):
        busy.append(pace(one_forecast))
        quiet.append(pace(lambda: time.sleep(3)))
    every = project.value(
        "select date_part('epoch', next_at - (select max(made_at) from lanes.forecasts)) from lanes.forecast_turn"
    )
    node.stop()
    assert project.value("select exists (select from lanes.unfinished where claim is null)"), "it ran empty"
    done = (
        "select count(*) from lanes.history where is_final and state = 'done' and ended_at between %s and %s"
    )
    (jobs, seconds), (busy_jobs, busy_seconds) = (
        (sum(project.value(done, span) for span in spans), sum((b - a).total_seconds() for a, b in spans))
        for spans in (quiet, busy)
    )
    lost = (busy_seconds - busy_jobs * seconds / jobs) / len(busy)
    print(
        f"At {jobs / seconds:,.0f} jobs/s, one forecast costs the lanes {lost:.2f} s: "
        f"{lost / every:.1%}, since the next comes after {every:.0f} s."
    )
    return lost / every


def main():
    parts = {"nights": nights, "alert": alert, "million": million}
    if unknown := set(sys.argv[1:]) - set(parts):
        sys.exit(f"There is no part {', '.join(unknown)}. Choose from {', '.join(parts)}.")
    server = EmbeddedServer(Path(tempfile.mkdtemp()))
    print(f"On {CORES} cores.")
    try:
        url = server.start()
        missed = [name for name in sys.argv[1:] or parts if not parts[name](url)]
    finally:
        server.destroy()
    if missed:
        sys.exit(f"Short of the target: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
