"""The servers, folders and processes that every run needs."""

import importlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path

import psutil

from lanes.db.embedded import EmbeddedServer
from tests.support.postgres import query, temporary_database

APPS = Path(__file__).with_name("apps")


class Rig(ExitStack):
    """One PostgreSQL with its default settings, and one Redis that saves nothing."""

    def __enter__(self):
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._processes = set()
        (self.folder / "witness").touch()
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPATH"] = str(APPS)
        os.environ["BENCH_WITNESS"] = str(self.folder / "witness")
        os.environ["BENCH_REDIS"] = str(self.folder / "redis")
        sys.path.append(str(APPS))
        self._starts = importlib.import_module("witness").starts
        server = EmbeddedServer(Path(tempfile.mkdtemp(prefix="lanes-bench-")))
        self.callback(server.destroy)
        self.server_url = server.start()
        ((checkpointer,),) = query(
            self.server_url, "select pid from pg_stat_activity where backend_type = 'checkpointer'"
        )
        self.postmaster = psutil.Process(checkpointer).parent()
        return self

    @cached_property
    def redis(self):
        import redis

        if not shutil.which("redis-server"):
            sys.exit("Celery and Dramatiq need redis-server on the PATH.")
        socket = self.folder / "redis"
        self.enter_context(self.running("redis-server", "--port", 0, "--unixsocket", socket, "--save", ""))
        wait_until(socket.exists)
        return redis.Redis(unix_socket_path=str(socket))

    @contextmanager
    def database(self):
        with temporary_database(self.server_url) as url:
            query(url, "create table results (id bigint primary key, value bigint not null)")
            yield url

    def checkpoint(self):
        """So that no run pays for the writes of the one before."""
        query(self.server_url, "checkpoint")

    @contextmanager
    def running(self, *command, **environment):
        with (self.folder / "log").open("a") as log:
            process = subprocess.Popen(
                list(map(str, command)),
                cwd=self.folder,
                env=os.environ | environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._processes.add(process)
        try:
            yield psutil.Process(process.pid)
        except Exception:
            print((self.folder / "log").read_text()[-3000:], file=sys.stderr)
            raise
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            self._processes.remove(process)

    def forget_starts(self):
        self._starts.cast("B")[:] = bytes(self._starts.nbytes)

    def wait_for_start(self, n):
        wait_until(lambda: self.has_begun(n), pause=0.02)
        return self._starts[n]

    def wait_for_starts(self, jobs, meanwhile=lambda: None):
        """When each of the jobs 0 to `jobs` - 1 began. It fails unless all do."""
        for n in [jobs - 1, *range(jobs)]:
            if not self._starts[n]:
                wait_until(lambda n=n: meanwhile() or self.has_begun(n))
        return self._starts[:jobs].tolist()

    def ends(self, jobs):
        """Of jobs that were replayed."""
        first = importlib.import_module("witness").ENDS
        return self._starts[first : first + jobs].tolist()

    def has_begun(self, n):
        assert all(process.poll() is None for process in self._processes), "A worker has ended."
        return self._starts[n]


def wait_until(condition, pause=0.1, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "The work was not done."
        time.sleep(pause)


def cpu_seconds(*processes):
    """Of these and their descendants, living or not. The living are read to the nanosecond."""
    total = 0
    for process in family(*processes):
        with suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
            threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
            total += sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9
            total += sum(process.cpu_times()[2:4])
    return total


def family(*processes):
    return [member for process in processes for member in (process, *process.children(recursive=True))]
