"""How quick the dashboard is with a million jobs in one night, and what being watched costs the lanes."""

import statistics
import tempfile
import threading
from contextlib import closing
from pathlib import Path
from time import monotonic

from tests.support.nights import Night, dashboard_url, get
from tests.support.postgres import migrate, temporary_database, throwaway_server
from tests.support.project import Project

SHORT, EXPORTS, HEAVY, FAILED = 900_000, 98_000, 1000, 1000
DRAINED = 100_000
ALONE, WATCHED = ("no viewer", 0), ("5 viewers, between scans", 5)
# The first viewer sets off a scan of the night, and the next is not due before the last round has ended.
ROUNDS = [ALONE, ("5 viewers, during a scan", 5), ALONE, WATCHED, ALONE, WATCHED]
REFRESH_SECONDS = 2


def record_a_million(project):
    night = Night(project, hours_ago=6, web={"listen": 0})
    night.ran("short", 0, 0.04, count=SHORT, workers=2)
    night.ran("export", 0, 1.2, count=EXPORTS, workers=8)
    night.ran("recalculate", 0, 36, count=HEAVY, workers=2)
    failed = night.ran("export", 4.2, 1, count=FAILED, error="PartnerError: POST /invoices got status 422.")
    project.query("vacuum analyze")
    return night, failed


def timed(url):
    began = monotonic()
    return len(get(url)), monotonic() - began


def measure_pages(project, night, failed):
    server = project.spawn("dashboard")
    url = dashboard_url(server)
    size, seconds = timed(f"{url}/")
    print(f"{'/, first view':<22} {seconds * 1000:7.0f} ms, {size / 1000:.0f} kB")
    for path in ("/", "/metrics", "/jobs?key=doc-77777", "/jobs?key=absent", f"/jobs/{failed}"):
        times = [timed(url + path)[1] * 1000 for _ in range(20)]
        print(f"{path:<22} {statistics.median(times):7.0f} ms, at most {max(times):.0f} ms")
    server.stop()
    began = monotonic()
    assert project.command("report", night.date).returncode == 0
    print(f"{'lanes report':<22} {(monotonic() - began) * 1000:7.0f} ms")


def watch(url, ended):
    while True:
        get(f"{url}/")
        get(f"{url}/metrics")
        if ended.wait(REFRESH_SECONDS):
            return


def drain_rate(project, node, viewers, start):
    """Of a node that serves the page itself."""
    project.command("pause", "light")
    for first in range(start, start + DRAINED, 10_000):
        project.enqueue_range("short", 10_000, first)
    project.query("checkpoint")
    ended = threading.Event()
    threads = [threading.Thread(target=watch, args=(dashboard_url(node), ended)) for _ in range(viewers)]
    project.command("resume", "light")
    for thread in threads:
        thread.start()
    counted = "select sum(amount) from lanes.totals where kind = 'attempts'"
    project.wait_for(lambda: (project.value(counted) or 0) >= start + DRAINED, 300)
    ended.set()
    for thread in threads:
        thread.join()
    span = """select max(started_at) - min(started_at)
              from (select started_at from lanes.attempts order by job_id desc limit %s) latest"""
    return DRAINED / project.value(span, [DRAINED]).total_seconds()


def main():
    with (
        throwaway_server() as server,
        temporary_database(server.start()) as url,
        tempfile.TemporaryDirectory() as folder,
        closing(Project(Path(folder), url)) as project,
    ):
        migrate(url)
        measure_pages(project, *record_a_million(project))
        node = project.start()
        for turn, (label, viewers) in enumerate(ROUNDS):
            print(f"{label:<32} {drain_rate(project, node, viewers, turn * DRAINED):7,.0f} jobs/s")


if __name__ == "__main__":
    main()
