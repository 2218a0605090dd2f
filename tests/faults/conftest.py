from contextlib import closing

import pytest

from tests.support.postgres import migrate
from tests.support.project import Project
from tests.support.proxy import Proxy


@pytest.fixture
def proxy(database_url):
    with Proxy(database_url) as running:
        yield running


@pytest.fixture
def fragile_project(tmp_path, own_server, forker):
    """A project on a server of its own, which the test may stop."""
    migrate(own_server.start())
    with closing(Project(tmp_path, own_server.start(), forker.start)) as made:
        yield made
