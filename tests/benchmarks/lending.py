"""`make bench-lending`: the reference night, scaled down, under three schedules.

The reference has two heavy workers on three cores, and room for a third only when the other lanes are idle.
Here the same holds with one heavy worker fewer than this machine has cores.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from lanes.db.embedded import EmbeddedServer
from tests.support.project import Project

CORES = len(os.sched_getaffinity(0))
# Seconds of CPU for each core. Each task has the share of it that it has in the reference night.
NIGHT_SECONDS = float(sys.argv[1]) if sys.argv[1:] else 50.0
SHARES = {"short": 3600, "export": 750, "recalculate": 19_960, "giant": 3300}
JOBS_A_CORE = {"short": 40, "export": 12, "recalculate": 50}

TASKS = """
def compute(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(n * n for n in range(2000))

@app.task(lane="light", key=None)
def short(cpu: float):
    compute(cpu)
    time.sleep(cpu * 0.3 / 0.4)

@app.task(lane="external", key=None, partner="ledger")
async def export(cpu: float):
    compute(cpu)
    await asyncio.sleep(cpu * 4.2 / 0.3)

@app.task(lane="heavy", key=None)
def recalculate(cpu: float, write: float):
    compute(cpu)
    return lanes.Sql("select pg_sleep($1::float8)", float(write))
"""


def cpu_of(task):
    return NIGHT_SECONDS * CORES * SHARES[task] / sum(SHARES.values())


def enqueue_night(project, sized):
    """The giant arrives last, and leads only if the jobs have sizes."""
    for task, count in JOBS_A_CORE.items():
        cpu = cpu_of(task) / (count * CORES)
        args = {"cpu": cpu} | ({"write": cpu * 2 / 40} if task == "recalculate" else {})
        for n in range(count * CORES):
            project.enqueue(task, n, args, **({"size": cpu} if sized else {}))
    cpu = cpu_of("giant")
    project.enqueue("recalculate", "giant", {"cpu": cpu, "write": 0}, **({"size": cpu} if sized else {}))


def run_night(url, sized, lending):
    folder = Path(tempfile.mkdtemp())
    project, heavy = Project(folder, url), max(1, CORES - 1)
    lanes = {
        "heavy": {"kind": "process", "workers": heavy, "max_workers": heavy + lending, "memory": "1.2GB"},
        "light": {"kind": "process", "workers": 2, "memory": "300MB"},
        "external": {"kind": "async", "slots": 6, "memory": "150MB"},
    }
    # With the database's peak and the 5 %, this leaves a little less than one more heavy worker needs.
    memory = (1.2 * heavy + 0.6 + 0.9 + 0.95 + 0.017 * (heavy + 10)) / 0.95
    node = {"reserve_cpus": 0, "reserve_memory": "0B", "memory": f"{memory:.3f}GB"}
    try:
        project.write(TASKS, lanes, node=node, partners={"ledger": {"concurrency": 6}})
        project.query("drop schema if exists lanes cascade")
        assert project.command("migrate").returncode == 0
        enqueue_night(project, sized)
        project.drain()
        ((attempts, finish, cpu),) = project.query(
            """
            select count(*), extract(epoch from (select max(finished_at) from lanes.jobs) - min(started_at))::float,
                   sum(compute)::float from lanes.attempts
            """
        )
        assert project.states() == {"done": attempts}
        return finish, cpu / CORES
    finally:
        project.close()
        shutil.rmtree(folder)


def main():
    server = EmbeddedServer(Path(tempfile.mkdtemp()))
    missed = False
    try:
        url = server.start()
        print(f"{'schedule':<30} {'finish':>8} {f'CPU / {CORES} cores':>15} {'over':>7}")
        for name, sized, lending in (
            ("longest first, with lending", True, True),
            ("fixed pools, arrival order", False, False),
            ("fixed pools, longest first", True, False),
        ):
            finish, bound = run_night(url, sized, lending)
            missed |= lending and finish > 1.1 * bound
            print(f"{name:<30} {finish:>6.1f} s {bound:>13.1f} s {finish / bound - 1:>7.1%}", flush=True)
    finally:
        server.destroy()
    if missed:
        sys.exit("With lending, the night should end within 10 % of its CPU time over the cores.")


if __name__ == "__main__":
    main()
