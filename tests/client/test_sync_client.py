import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import psycopg.rows
import psycopg2
import psycopg2.extras
import pytest

import lanes
from lanes.client import producing
from lanes.model.errors import SchemaMismatch
from tests.support.postgres import query
from tests.support.producers import nightly, note, render
from tests.support.waiting import wait_for

DRIVERS = {
    "psycopg": psycopg.connect,
    "psycopg dicts": lambda url: psycopg.connect(url, row_factory=psycopg.rows.dict_row),
    "psycopg scalars, raw": lambda url: psycopg.connect(
        url, row_factory=psycopg.rows.scalar_row, cursor_factory=psycopg.RawCursor
    ),
    "psycopg2": psycopg2.connect,
    "psycopg2 dicts": lambda url: psycopg2.connect(url, cursor_factory=psycopg2.extras.RealDictCursor),
}


def run_script(script, *arguments):
    root = Path(__file__).parents[2]
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], cwd=root, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_callers_transaction_decides(driver, database_url, unreachable_config):
    queue, conn = lanes.connect_sync(unreachable_config), DRIVERS[driver](database_url)
    assert queue.enqueue(nightly.job(), conn=conn).key.startswith("all@20")
    conn.rollback()
    job = note.job("100%s 'é\\", "%(x)s")
    report = queue.enqueue_many([job, job], conn=conn)
    assert (report.new, report.duplicates) == (1, 1)
    assert query(database_url, "select from lanes.jobs") == []
    conn.commit()
    assert query(database_url, "select key, args from lanes.jobs") == [(job.key, job.arguments)]
    query(database_url, "drop schema lanes cascade")
    with pytest.raises(SchemaMismatch):
        queue.enqueue(job, conn=conn)
    conn.close()


def test_djangos_connection(database_url, unreachable_config):
    script = """if True:
        import sys, django.conf, psycopg.conninfo, pytest, lanes
        from django.db import connection, transaction
        from tests.support.producers import nightly, render

        options = psycopg.conninfo.conninfo_to_dict(sys.argv[1])
        database = {"ENGINE": "django.db.backends.postgresql", "NAME": options.pop("dbname"), "OPTIONS": options}
        django.conf.settings.configure(DATABASES={"default": database}, USE_TZ=False, DEBUG=True)
        django.setup()
        queue = lanes.connect_sync(sys.argv[2])
        with transaction.atomic():
            queue.enqueue(render.job(1), conn=connection)
        with transaction.atomic():
            assert queue.enqueue_many([nightly.job(), render.job(1)], conn=connection).new == 1
            transaction.set_rollback(True)
        with pytest.raises(lanes.LanesError, match="lanes migrate"), transaction.atomic():
            connection.cursor().execute("drop schema lanes cascade")
            queue.enqueue(render.job(2), conn=connection)
    """
    run_script(script, database_url, unreachable_config)
    assert query(database_url, "select key from lanes.jobs") == [("1",)]


def test_threads_share_a_client(config, monkeypatch):
    monkeypatch.setattr(producing, "CHUNK_JOBS", 30)
    with lanes.connect_sync(config) as queue, ThreadPoolExecutor(8) as threads:
        reports = list(threads.map(lambda _: queue.enqueue_many(map(render.job, range(200))), range(8)))
    assert sum(report.new for report in reports) == 200
    assert sum(report.duplicates for report in reports) == 1400


async def test_it_works_in_a_thread_with_a_running_loop(config):
    with lanes.connect_sync(config) as queue:
        assert queue.enqueue_many(map(render.job, range(3))).new == 3
        with pytest.raises(lanes.Conflict):
            queue.enqueue(render.job(1, pages=2))


async def test_the_other_clients_connection_is_refused(config, queue, db, database_url):
    with pytest.raises(lanes.LanesError, match=r"lanes\.connect\(\)"):
        lanes.connect_sync(config).enqueue(render.job(1), conn=db)
    with psycopg.connect(database_url) as conn, pytest.raises(lanes.LanesError, match="connect_sync"):
        await queue.enqueue(render.job(1), conn=conn)


def test_a_forked_child_leaves_the_parents_connection_alone(config, database_url):
    script = """if True:
        import os, sys, warnings, lanes
        from tests.support.postgres import query
        from tests.support.producers import render

        warnings.simplefilter("ignore", DeprecationWarning)
        clients = "select pid from pg_stat_activity where application_name = 'lanes client'"
        clients += " and datname = current_database()"
        queue = lanes.connect_sync(sys.argv[1])
        queue.enqueue(render.job(1))
        (own,) = query(sys.argv[2], clients)
        if not os.fork():
            queue.enqueue(render.job(2))
            sys.exit()
        assert os.wait()[1] == 0
        queue.enqueue(render.job(3))
        assert own in query(sys.argv[2], clients)
    """
    run_script(script, config, database_url)
    assert query(database_url, "select key from lanes.jobs order by id") == [("1",), ("2",), ("3",)]


def test_jobs_do_not_wait_for_a_source_that_has_gone_quiet(config, database_url):
    def source():
        yield render.job(1)
        wait_for(lambda: query(database_url, "select 1 from lanes.jobs"))
        yield render.job(2)

    with lanes.connect_sync(config) as queue:
        assert queue.enqueue_many(source()).new == 2
