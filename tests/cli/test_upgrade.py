"""A queue that an earlier release has used opens whole."""

import hashlib
from contextlib import closing

import pytest

from lanes.db import schema
from tests.support.postgres import migrate
from tests.support.project import Project

RELEASED = {1: "2af8238d16685daa"}
TASKS = """
    @app.task(lane="external", key="{n}")
    async def double(n: int):
        return 2 * n
"""
# What the nodes of version 1 did, with that version's own functions.
USE_OF_VERSION_1 = """
    insert into lanes.nodes (name, host, pid, version, tasks, lease) values ('old', 'h', 1, '0.1.0', '{double}', '1h');
    update lanes.jobs set state = 'running', claim = nextval('lanes.claim_tokens'), claimed_at = now(), node_id = 1,
                          attempt = 1
    where id <= 4;
    select lanes.settle(
        'old', array_agg(id), array_agg(claim), array_agg(1), array_agg(1), '{done,failed,waiting}',
        '{done,fail,error}', '{f,t,t}', null, '{0,null,null}', '{null,no,later}', null, '{1,1,1}',
        null, null, null, null, null, null, null, null
    ) from (select * from lanes.jobs where id <= 3 order by id) ended;
"""


@pytest.mark.parametrize("version", RELEASED)
def test_a_released_migration_is_never_edited(version):
    scripts = sorted(schema.migrations()[version].iterdir())
    text = "".join(script.read_text(encoding="utf-8") for script in scripts)
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == RELEASED[version]


def test_a_queue_of_version_1_is_upgraded_once_its_nodes_have_stopped(
    tmp_path, empty_database_url, forker, monkeypatch
):
    with monkeypatch.context() as earlier:
        first = schema.migrations()[1]
        earlier.setattr(schema, "migrations", lambda: {1: first})
        migrate(empty_database_url)
    with closing(Project(tmp_path, empty_database_url, forker.start)) as project:
        project.write(TASKS)
        project.enqueue_range("double", 1000, estimate=0.0001)
        project.query(USE_OF_VERSION_1)
        role = project.value("select current_database()")
        project.query(f"""create role {role} login; grant usage on schema lanes to {role};
                          grant all on all tables in schema lanes to {role};
                          grant all on all sequences in schema lanes to {role}""")
        refused = project.command("migrate")
        assert refused.returncode == 2 and "running nodes: old" in refused.stderr

        project.query("update lanes.nodes set stopped_at = now()")
        stored = """select j::text, to_jsonb(a) - 'app_version'
                    from lanes.jobs j left join lanes.attempts a on job_id = id order by id"""
        before = project.query(stored)
        assert project.command("migrate").returncode == 0
        assert project.query(stored) == before

        project.drain(LANES_DATABASE_URL=project.url.replace("//postgres@", f"//{role}@"))
        assert project.states() == {"done": 999, "failed": 1}
        assert project.value("select sum(result::int) from lanes.jobs") == 2 * (sum(range(1000)) - 1)
        assert [attempt.outcome for attempt in project.attempts(4)] == ["lost", "done"]
