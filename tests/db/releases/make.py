"""Has a release use a queue and die in mid-work, and saves its data and what its commands then say.

    python -m tests.db.releases.make COMMIT

writes N.sql and N.json beside this file, where N is the release's version of the schema.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import closing
from datetime import UTC
from pathlib import Path

from lanes.db.embedded import binaries
from lanes.testing import FakePartner
from tests.db.releases.app import EFFECTS, write_app
from tests.support.postgres import throwaway_server
from tests.support.project import Project

FOLDER = Path(__file__).parent
# Version 2 reserved only hundreds of jobs at a time, which would make for a long dump.
RESERVE_ANY = """
    if "lanes.runtime.execution.claiming" in sys.modules:
        sys.modules["lanes.runtime.execution.claiming"].LEAST_RESERVED = 1
"""


class Release(Project):
    def run(self, *arguments):
        ran = self.command(*arguments)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    def add(self, task, n, how="work", until=None, version=1, **options):
        """Enqueues a job, and waits `until` a condition holds of its row."""
        job = self.enqueue(task, n, {"n": n, "how": how, "version": version}, **options)
        if until:
            self.wait_until(f"id = {job} and {until}")
        return job

    def wait_until(self, condition, jobs=1):
        self.wait_for(lambda: self.value(f"select count(*) from lanes.jobs where {condition}") >= jobs)

    def backfill(self, first, last):
        rows = f"select generate_series({first}, {last}) as n, 'work' as how, 1 as version"
        self.run("backfill", "day", "--query", rows, "--enqueue-only")


def first_life(old):
    """Leaves pruned jobs, and a job that was running at the node's death."""
    node = old.start()
    old.add("plain", 1, until="state = 'done'")
    old.run("cancel", old.add("plain", 2, run_at="2999-01-01"))
    old.query("update lanes.jobs set finished_at = finished_at - interval '40 days'")
    old.add("suspect", 1, "hang", "state = 'running'")
    old.add("pay", 1, "hang", "if_cut_off is not null")
    node.kill()
    old.run("pause", "--task", "suspect", "--task", "paused")
    node = old.start()
    old.wait_until("args is null", 2)
    old.wait_until("state = 'uncertain'")
    return node


def sample(old):
    old.add("sampled", 1, "hang", "state = 'running'")
    old.add("sampled", 2)
    measure = old.spawn("measure", "--yes", "--task", "sampled")
    old.wait_until("route = 'measure'")
    measure.kill()


def end_in_every_way(old):
    old.wait_for_state(old.enqueue("answer", 1, {"n": 1}, size=3, priority=5, urgent=True), "done")
    old.add("hasty", 1, "flaky", "state = 'done'")
    old.add("hasty", 2, "error", "state = 'failed'")
    old.run("retry", job := old.add("hasty", 3, "fail", "state = 'failed'"))
    old.wait_until(f"id = {job} and state = 'failed' and attempt = 2")
    old.add("hasty", 4, until="state = 'done'")
    old.add("hasty", 4, until="state = 'done'", version=2, replace=True)
    old.run("cancel", old.add("plain", 3, "hang", "state = 'running'"))
    old.run("cancel", old.add("plain", 4, "error", "failures = 1"))
    old.run("cancel", old.add("paused", 1))
    old.add("plain", 5, "hang", "state = 'running'")
    old.run("cancel", old.add("plain", 5, version=2, replace=True))


def wait_in_every_way(old):
    old.add("plain", 6, "error", "failures = 1")
    old.add("plain", 7, "snooze", "attempt = 1 and state = 'waiting'")
    old.add("plain", 8, run_at=old.value("select now() + interval '5 hours'"))
    old.add("plain", 9, until="state = 'done'")
    old.add("plain", 9, version=2, replace=True, run_at=old.value("select now() + interval '5 hours'"))
    old.add("paused", 2, estimate=2.5, priority=-3)
    old.add("paused", 3, node="first")
    old.wait_until(f"id = {old.enqueue('export')} and failures = 1")
    for n, how in ((10, "work"), (20, "fail"), (30, "hang")):
        old.enqueue("split", n, {"n": n, "how": how})
    old.wait_until("task = 'part' and state <> 'waiting'", 6)
    old.wait_until("task = 'join' and state = 'done'")

    old.backfill(1, 2)
    old.wait_until("task = 'day' and state = 'done'", 2)
    old.run("pause", "--task", "day")
    old.add("day", 3)
    old.backfill(2, 6)
    old.backfill(5, 8)
    old.add("day", 7)
    old.backfill(8, 9)
    old.run("cancel", "--backfill", 4)


def be_in_flight(old):
    old.add("plain", 10, "hang", "state = 'running'")
    old.add("plain", 11, "hang", "state = 'running'")
    old.add("plain", 11, version=2, replace=True)
    old.add("pay", 2, "hang", "if_cut_off is not null")
    old.add("locked", 1, "hang", "state = 'running'")
    old.add("locked", 2, until="blocked_by <> ''")
    old.add("locked", 3, until="blocked_by <> ''")
    old.wait_until(f"id = {old.enqueue('hungry', 1, {'n': 1})} and attempt = 2")
    second = old.start("--node", "second")
    for n in range(8):
        old.add("placed", n, "hang")
    old.wait_until("route = 'near:second' and state = 'waiting'")
    return second


def die(old, nodes, version):
    tiny = [
        {"task": "tiny", "key": str(n), "args": {"n": n, "how": "hang"}, "estimate": 1e-5} for n in range(6)
    ]
    old.query("select from lanes.enqueue_batch(%s::jsonb)", [json.dumps(tiny)])
    if version == 2:
        old.wait_for(lambda: old.query("select from lanes.reservations"))
    else:
        old.wait_until("task = 'tiny' and state = 'running'")
    for node in nodes:
        node.kill()
    old.add("tiny", 0, version=2, replace=True)
    old.wait_for(lambda: not old.query("select from lanes.serving_nodes"))


def report(old, ledger):
    ids = old.value("select array_agg(id order by id) from lanes.jobs")
    commands = [*(f"show {job}" for job in ids), "jobs --limit 1000", "backfills", "status"]
    return {
        "made_at": old.value("select now()").astimezone(UTC).isoformat(),
        "keys": [request.key for request in ledger.requests],
    } | {command: json.loads(old.run(*command.split(), "--json")) for command in commands}


def dump(old):
    """The rows alone, since the released migrations make the tables."""
    program = binaries.psql().with_name("pg_dump")
    text = subprocess.check_output([program, "--data-only", "--rows-per-insert=1000", old.url], text=True)
    kept = re.sub(r"^(--|SET |\\|SELECT pg_catalog.set_config).*\n", "", text, flags=re.MULTILINE)
    return re.sub(r"\n\n+", "\n", kept).lstrip()


def main(commit):
    with tempfile.TemporaryDirectory() as scratch, throwaway_server(timezone="UTC") as server:
        source, folder = Path(scratch, "source"), Path(scratch, "project")
        source.mkdir()
        folder.mkdir()
        archive = subprocess.check_output(["git", "archive", commit, "lanes"])
        subprocess.run(["tar", "-xC", source], input=archive, check=True)
        os.environ.update(PYTHONPATH=str(source), TZ="UTC", PYTHONDONTWRITEBYTECODE="")
        with FakePartner() as ledger, closing(Release(folder, server.start())) as old:
            write_app(old, ledger.url, RESERVE_ANY)
            old.run("migrate")
            old.query(EFFECTS)
            version = old.value("select max(version) from lanes.migrations")
            first = first_life(old)
            sample(old)
            end_in_every_way(old)
            wait_in_every_way(old)
            die(old, [first, be_in_flight(old)], version)
            old.query("update lanes.nodes set host = 'host'")
            lines = [f"{json.dumps(name)}: {json.dumps(said)}" for name, said in report(old, ledger).items()]
            for suffix, text in (("sql", dump(old)), ("json", "{\n" + ",\n".join(lines) + "\n}\n")):
                (FOLDER / f"{version}.{suffix}").write_text(text.replace(scratch, ""), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1])
