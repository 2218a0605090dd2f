import sys
from functools import partial

import jinja2
import pytest

from tests.support.postgres import query, temporary_database

_EMPTY = """
    do $$ declare name text; begin
        perform pg_terminate_backend(pid, 10000) from pg_stat_activity
        where datname = current_database() and backend_type = 'client backend' and pid <> pg_backend_pid();
        for name in select tablename from pg_tables
                    where schemaname = 'lanes' and tablename not in ('queue', 'migrations')
        loop
            execute format('delete from lanes.%I', name);
        end loop;
        insert into lanes.forecast_turn values ('-infinity');
        alter sequence lanes.job_ids restart;
    end $$
"""


@pytest.fixture(scope="session")
def reused_database_url(shared_server_url, migrated_template):
    with temporary_database(shared_server_url, migrated_template) as url:
        yield url


@pytest.fixture
def database_url(reused_database_url):
    """These tests change no schema, and emptying a database costs much less than making one."""
    query(reused_database_url, _EMPTY)
    return reused_database_url


@pytest.fixture(scope="session")
def compiled_templates(tmp_path_factory):
    return jinja2.FileSystemBytecodeCache(tmp_path_factory.mktemp("templates"))


@pytest.fixture(autouse=True)
def _compile_templates_once(monkeypatch, compiled_templates):
    """Tests make dozens of dashboards, and compiling is most of what each costs."""
    cached = partial(jinja2.Environment, bytecode_cache=compiled_templates)
    monkeypatch.setattr("lanes.web.pages.jinja2.Environment", cached)


@pytest.fixture(autouse=True)
def _forget_the_app(monkeypatch):
    """With no node, a dashboard in the test's process imports the project's app."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for module in ("jobs", "probes"):
        sys.modules.pop(module, None)
