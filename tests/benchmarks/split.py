"""How much sooner a night ends when its giant job is split."""

import statistics
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support.postgres import migrate, temporary_database, throwaway_server
from tests.support.project import Project

GIANT_PAGES, SMALL_JOBS, PARTS, ROUNDS = 120, 40, 12, 3
TASKS = """
    import hashlib

    def digest(first, pages):
        return sum(hashlib.pbkdf2_hmac("sha256", b"%d" % page, b"", 200_000)[0] for page in range(first, first + pages))

    @app.task(lane="heavy", key="{first}:{pages}", size="pages")
    def document(first: int, pages: int, parts: int = 1):
        if parts == 1:
            return digest(first, pages)
        step = pages // parts
        return lanes.Split([document.job(first + n * step, step) for n in range(parts)], then=total.job())

    @app.task(lane="heavy", key="total")
    def total(ctx: lanes.Context):
        return sum(ctx.results)
"""


def night(server_url, parts):
    """Its length in seconds, and the giant's result."""
    with (
        temporary_database(server_url) as url,
        tempfile.TemporaryDirectory() as folder,
        closing(Project(Path(folder), url)) as project,
    ):
        migrate(url)
        project.write(TASKS, lanes={"heavy": {"kind": "process", "workers": 2}}, node={"reserve_cpus": 0})
        for page in range(GIANT_PAGES, GIANT_PAGES + SMALL_JOBS):
            project.enqueue("document", page, {"first": page, "pages": 1}, size=1)
        arguments = {"first": 0, "pages": GIANT_PAGES, "parts": parts}
        giant = project.enqueue("document", "giant", arguments, size=GIANT_PAGES)
        project.drain()
        length = project.value(
            "select max(finished_at) - (select min(started_at) from lanes.attempts) from lanes.jobs"
        )
        return length.total_seconds(), project.job(
            project.value("select lanes.final_job(%s)", [giant])
        ).result


def main():
    with throwaway_server() as server:
        url = server.start()
        rounds = [(night(url, 1), night(url, PARTS)) for _ in range(ROUNDS)]
    assert len({result for both in rounds for _, result in both}) == 1, "The split gave another result."
    for place, label in enumerate(("whole", f"in {PARTS} parts")):
        times = [both[place][0] for both in rounds]
        print(f"{label:<12} {statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f})")


if __name__ == "__main__":
    main()
