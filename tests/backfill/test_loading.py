"""What a backfill enqueues, with no node to run it."""

import os
import subprocess

from tests.support.commands import lanes_command
from tests.support.jobs import finish
from tests.support.project import LANES

TASKS = """
    from datetime import date

    @app.task(lane="external", key="{n}", estimate="10s")
    async def work(n: int, flavour: str = ""): ...

    @app.task(lane="external", key="{day}")
    async def close(day: date, region: str): ...
"""


def command(project, *arguments):
    return lanes_command(*arguments, "--config", project.folder / "lanes.toml")


def test_a_dry_run_foretells_the_counts_and_a_cancel_spares_what_others_want(project):
    project.write(TASKS)
    of_the_night = project.enqueue("work", 0, {"n": 0, "flavour": ""})
    project.enqueue("work", 1, {"n": 1, "flavour": "other"})
    rows = "n,flavour\n" + "".join(f"{n},\n" for n in range(9)) + "8,\n8,mint\n"

    def backfill(*options):
        arguments = [*LANES, "backfill", "work", "-", *options]
        return subprocess.run(arguments, input=rows, cwd=project.folder, capture_output=True, text=True)

    dry = backfill("--dry-run")
    assert "7 new, 2 duplicate, 2 conflicting" in dry.stdout, dry.stderr
    assert "about 20 s for 8 jobs, 4 at a time" in dry.stdout
    assert project.states() == {"waiting": 2}
    real = backfill("--enqueue-only")
    assert "7 new, 2 duplicate, 2 conflicting" in real.stdout, real.stderr
    assert (dry.returncode, real.returncode) == (1, 1)

    wanted_tonight = project.enqueue("work", 2, {"n": 2, "flavour": ""})
    assert project.line(wanted_tonight).rank == project.line(of_the_night).rank
    other = project.command("backfill", "work", "--query", "select 3 as n;", "--enqueue-only")
    assert "Backfill 2: 0 new, 1 duplicate" in other.stdout, other.stderr
    assert command(project, "cancel", "--backfill", 1).out == "5 jobs cancelled.\n"
    waiting = project.query("select key from lanes.jobs where state = 'waiting' order by 1")
    assert [job.key for job in waiting] == ["0", "1", "2", "3"]
    listed = command(project, "backfills", "--json").json
    assert [(each["id"], each["state"]) for each in listed] == [(2, "unfinished"), (1, "cancelled")]


def test_jobs_that_a_later_backfill_replaced_count_as_gone(project):
    project.write(TASKS)
    rows = project.folder / os.fsdecode(b"caf\xe9.csv")  # a name that is not UTF-8
    rows.write_text("n\n1\n2\n3\n")
    assert project.command("backfill", "work", rows, "--enqueue-only").returncode == 0
    finish(project.url)
    project.command(
        "backfill", "work", "--query", "select 1 as n union select 2", "--replace", "--enqueue-only"
    )
    listed = command(project, "backfills", "--json").json
    assert [(each["jobs"]["waiting"], each["jobs"]["done"], each["gone"]) for each in listed] == [
        (2, 0, 0),
        (0, 1, 2),
    ]
    assert "gone were replaced" in command(project, "backfills").out


def test_a_range_of_dates_and_bad_sources(project):
    project.write(TASKS)
    dates = ("backfill", "close", "--from", "2024-01-01", "--to", "31.12.2024", "--args", '{"region": "n"}')
    dry = project.command(*dates, "--dry-run")
    assert "366 new" in dry.stdout and "close has no history" in dry.stdout, dry.stderr
    bad = project.command("backfill", "work", "--query", "select unnest(array['1', 'x']) as n")
    assert bad.returncode == 2 and "row 2, column n: 'x' is not a number" in bad.stderr
    writing = project.command("backfill", "work", "--query", "select nextval('lanes.rerun_ids') as n")
    assert writing.returncode == 2 and "read-only" in writing.stderr
    assert not project.states()


def test_a_dry_run_compares_repeated_rows_as_the_load_does(project):
    project.write("""
        from decimal import Decimal

        @app.task(lane="external", key="{n}")
        async def pay(n: int, amount: Decimal): ...
    """)
    (project.folder / "rows.csv").write_text("n,amount\n1,17.50\n1,17.5\n1,18\n1,18\n")
    for option in ("--dry-run", "--enqueue-only"):
        ran = project.spawn("backfill", "pay", "rows.csv", option)
        assert ran.wait() == 1 and "1 new, 1 duplicate, 2 conflicting" in ran.log
