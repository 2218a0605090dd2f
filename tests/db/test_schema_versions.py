"""schema.sql and the migrations agree, and each kind of program accepts the versions that it can use."""

import hashlib

import pytest

import lanes
from lanes.db import schema
from lanes.model.errors import SchemaMismatch
from tests.db.releases.load import VERSIONS, load_release
from tests.support.postgres import migrate, query

RELEASED = {1: "2af8238d16685daa", 2: "4727914a2972393b"}
# Each gives rows that describe one kind of object in the schema.
CATALOG = {
    "relations": """select relname, relkind, relpersistence, relreplident, relrowsecurity, reloptions, relacl is null
                           or relacl @> acldefault('r', relowner),
                           (select reloptions from pg_class toast where toast.oid = c.reltoastrelid)
                    from pg_class c where relnamespace = 'lanes'::regnamespace""",
    "columns": """select relname, rank() over (partition by relname order by attnum), attname,
                         format_type(atttypid, atttypmod), attcollation, attnotnull, attidentity, attgenerated,
                         attstorage, attoptions, pg_get_expr(adbin, adrelid)
                  from pg_attribute join pg_class c on c.oid = attrelid
                  left join pg_attrdef on (adrelid, adnum) = (attrelid, attnum)
                  where relnamespace = 'lanes'::regnamespace and attnum > 0 and not attisdropped""",
    # From PostgreSQL 18 on, NOT NULL is a constraint too, and keeps its name when its column is renamed.
    "constraints": """select conrelid::regclass::text, conname, pg_get_constraintdef(oid) from pg_constraint
                      where connamespace = 'lanes'::regnamespace and contype <> 'n'""",
    "indexes": "select indexdef from pg_indexes where schemaname = 'lanes'",
    "types": """select typname, typtype,
                       array(select enumlabel from pg_enum where enumtypid = t.oid order by enumsortorder)
                from pg_type t where typnamespace = 'lanes'::regnamespace""",
    "views": "select viewname, definition from pg_views where schemaname = 'lanes'",
    "sequences": """select sequencename, data_type, start_value, increment_by, max_value, cycle, cache_size
                    from pg_sequences where schemaname = 'lanes'""",
    "functions": "select proname, pg_get_functiondef(oid) from pg_proc where pronamespace = 'lanes'::regnamespace",
    "first rows": "select (select count(*) from lanes.queue), (select count(*) from lanes.forecast_turn)",
    "versions": "select array_agg(version order by version), max(oldest_producer) from lanes.migrations",
}
TASKS = """
    @app.task(lane="external", key="k")
    async def work():
        pass
"""


def describe(url):
    return {(kind, repr(row)) for kind, statement in CATALOG.items() for row in query(url, statement)}


@pytest.mark.parametrize("version", VERSIONS)
def test_an_upgraded_database_has_the_schema_of_a_new_one(database_url, empty_database_url, version):
    load_release(empty_database_url, version)
    migrate(empty_database_url)
    assert sorted(describe(empty_database_url) ^ describe(database_url)) == []


@pytest.mark.parametrize("version", VERSIONS)
def test_a_released_migration_is_never_edited(version):
    scripts = sorted(schema.migrations()[version].rglob("*.sql"))
    text = "".join(script.read_text(encoding="utf-8") for script in scripts)
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == RELEASED[version]


@pytest.mark.parametrize("serves_this_producer", [True, False])
def test_a_newer_schema_serves_producers_that_it_names_and_no_node(project, serves_this_producer):
    app = lanes.App()

    @app.task(lane="external", key="k")
    async def work():
        pass

    newer = max(schema.migrations()) + 1
    oldest = newer - serves_this_producer
    project.query("insert into lanes.migrations (version, oldest_producer) values (%s, %s)", [newer, oldest])
    project.write(TASKS)
    refusal = f"at version {newer}, and this lanes knows only {newer - 1}. Upgrade lanes."
    if serves_this_producer:
        assert enqueue(project, work.job()).outcome == "new"
    else:
        with pytest.raises(SchemaMismatch, match=refusal):
            enqueue(project, work.job())
    assert refusal in project.drain(status=2).log
    assert project.states()["waiting"] == serves_this_producer


def enqueue(project, job):
    with lanes.connect_sync(project.folder / "lanes.toml") as queue:
        return queue.enqueue(job)
