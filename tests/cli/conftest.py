import sys

import psycopg
import pytest

from tests.support.commands import lanes_command
from tests.support.postgres import query
from tests.support.producers import write_config


@pytest.fixture
def lanes(tmp_path, database_url, monkeypatch):
    """The command, in a folder with a config, on a queue that a node has once started on."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    write_config(tmp_path, database_url)
    query(database_url, "insert into lanes.tasks (name, lane) values ('render', 'heavy'), ('note', 'light')")
    return lanes_command


@pytest.fixture
def notices(database_url):
    """A function that returns what was sent to the nodes since its last call."""
    with psycopg.connect(database_url, autocommit=True) as connection:
        connection.execute("listen lanes")

        def heard():
            query(database_url, "notify lanes, 'end'")
            payloads = []
            while "end" not in payloads:
                payloads += [notice.payload for notice in connection.notifies(stop_after=1)]
            return set(payloads) - {"end"}

        yield heard
