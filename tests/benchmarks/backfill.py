"""The time and memory that loading a backfill takes, as its rows grow."""

import re
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

from tests.support.postgres import migrate, temporary_database, throwaway_server
from tests.support.project import Project

TASKS = """
    from datetime import date

    @app.task(lane="light", key="{id}")
    def book(id: int, day: date, amount: float): ...
"""


def load(server_url, rows):
    with (
        temporary_database(server_url) as url,
        tempfile.TemporaryDirectory() as folder,
        closing(Project(Path(folder), url)) as project,
    ):
        migrate(url)
        project.write(TASKS)
        with Path(folder, "rows.csv").open("w") as file:
            file.write("id,day,amount\n")
            file.writelines(f"{n},2025-03-{n % 28 + 1:02},{n % 9973}.25\n" for n in range(rows))
        began, peak = time.monotonic(), 0
        command = project.spawn("backfill", "book", "rows.csv", "--enqueue-only")
        while command.process.poll() is None:
            with suppress(OSError, TypeError):
                peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{command.pid}/status").read_text())[1])
            time.sleep(0.05)
        seconds = time.monotonic() - began
        assert project.states() == {"waiting": rows}, command.log
        print(f"{rows:>10,} rows {seconds:6.1f} s {peak / 1024:5.0f} MiB at the peak", flush=True)


if __name__ == "__main__":
    with throwaway_server() as server:
        for rows in map(int, sys.argv[1:] or (100_000, 1_000_000)):
            load(server.start(), rows)
