import asyncio
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg
import pytest

import lanes
from tests.support.postgres import query
from tests.support.producers import nightly, render, write_config

PGBOUNCER = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
pytestmark = pytest.mark.skipif(not PGBOUNCER, reason="PgBouncer is not installed")


@pytest.fixture
def pooled_url(database_url):
    with psycopg.connect(database_url) as direct, tempfile.TemporaryDirectory() as folder:
        # PgBouncer refuses root, so it runs as the server's user, with a link to the socket that it can reach.
        info = direct.info
        socket = Path(info.host, f".s.PGSQL.{info.port}")
        owner = socket.stat().st_uid
        os.chown(folder, owner, -1)
        Path(folder, socket.name).hardlink_to(socket)
        target = f"host={folder} port={info.port} user={info.user} dbname={info.dbname}"
        settings = Path(folder, "pgbouncer.ini")
        settings.write_text(
            f"[databases]\npooled = {target}\n[pgbouncer]\nunix_socket_dir = {folder}\nauth_type = any\n"
            "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )
        with subprocess.Popen([PGBOUNCER, "-q", settings], user=owner) as pooler:
            try:
                while not Path(folder, ".s.PGSQL.6432").exists():
                    assert pooler.poll() is None
                    time.sleep(0.01)
                yield f"postgresql://any@/pooled?host={folder}&port=6432"
            finally:
                pooler.kill()


async def test_the_client_works_in_transaction_mode(pooled_url, database_url, tmp_path):
    async with lanes.connect(write_config(tmp_path, pooled_url)) as queue:
        await asyncio.gather(*(queue.enqueue(render.job(doc)) for doc in range(200)))
        report = await queue.enqueue_many([nightly.job(), *map(render.job, range(300))])
    assert (report.new, report.duplicates) == (101, 200)
    assert query(database_url, "select count(*) from lanes.jobs") == [(301,)]
