"""Each pytest process starts a PostgreSQL of its own when a test first needs one."""

import os
from contextlib import closing

import asyncpg
import hypothesis
import pytest

from tests.support.forking import Forker
from tests.support.postgres import migrate, temporary_database, throwaway_server
from tests.support.project import Project

hypothesis.settings.register_profile(
    "lanes", derandomize=True, deadline=None, suppress_health_check=[hypothesis.HealthCheck.too_slow]
)
hypothesis.settings.load_profile("lanes")


def pytest_configure():
    # A developer's own settings must not lead a test to a real database.
    for name in [name for name in os.environ if name.startswith(("LANES_", "PG"))]:
        del os.environ[name]
    # Tests start hundreds of processes, each of which would compile the package again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(autouse=True)
def _forget_lanes_variables():
    """A command that runs inside the test's process may set one, as `lanes --config` does."""
    before = set(os.environ)
    yield
    for name in set(os.environ) - before:
        if name.startswith("LANES_"):
            del os.environ[name]


@pytest.fixture
def anyio_backend():
    return "asyncio", {"use_uvloop": True}


@pytest.fixture(scope="session")
def shared_server_url():
    with throwaway_server(max_connections="200") as server:
        yield server.start()


@pytest.fixture(scope="session")
def migrated_template(shared_server_url):
    with temporary_database(shared_server_url) as url:
        migrate(url)
        yield url.rpartition("/")[2]


@pytest.fixture
def database_url(shared_server_url, migrated_template):
    """A migrated database of this test's own."""
    with temporary_database(shared_server_url, migrated_template) as url:
        yield url


@pytest.fixture
def empty_database_url(shared_server_url):
    """A database of this test's own, with no lanes schema."""
    with temporary_database(shared_server_url) as url:
        yield url


@pytest.fixture
def own_server():
    """A running EmbeddedServer to stop or crash, with no lanes schema. `start()` gives its URL."""
    with throwaway_server() as server:
        server.start()
        yield server


@pytest.fixture
async def db(database_url):
    connection = await asyncpg.connect(database_url)
    yield connection
    connection.terminate()


@pytest.fixture
def project(tmp_path, database_url, forker):
    with closing(Project(tmp_path, database_url, forker.start)) as made:
        yield made


@pytest.fixture(scope="session")
def forker():
    with closing(Forker()) as made:
        yield made
