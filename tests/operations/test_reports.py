from collections import Counter

from lanes.model.job import STATES
from lanes.operations.status import read_status
from tests.support.jobs import act, add_jobs, finish
from tests.support.postgres import query
from tests.support.producers import add_node, write_config


def test_an_empty_queue_has_all_six_states(lanes):
    assert lanes("status", "--json").json["jobs"] == dict.fromkeys(STATES, 0)
    assert "No node is live" in lanes("status").out
    assert lanes("jobs", "--json").json == []


def test_status(lanes, database_url):
    node = add_node(database_url, "live", ["render"])
    add_node(database_url, "silent", ["stranger"], silent="2h")
    add_node(database_url, "stopped", ["stranger"], stopped="1s")
    for count, state in enumerate(STATES, start=1):
        add_jobs(database_url, state, count, node_id="null" if state == "waiting" else node)
    add_jobs(database_url, "done", 9)
    act(database_url, "prune", "id > 21")
    add_jobs(database_url, "waiting", 2, task="stranger", run_at="now() + interval '1h'")
    lanes("pause", "heavy")
    status = lanes("status", "--json").json
    assert status["jobs"] == dict(zip(STATES, (3, 2, 3, 4, 5, 6), strict=True))
    assert Counter(job["state"] for job in lanes("jobs", "--json").json) == status["jobs"]
    assert (
        status["lanes"]["heavy"]["jobs"]
        == status["tasks"]["render"]["jobs"]
        == status["jobs"] | {"waiting": 1}
    )
    assert (status["tasks"]["render"]["paused"], status["tasks"]["note"]["paused"]) == (True, False)
    assert (status["delayed"], status["unknown_tasks"]) == (2, {"stranger": 2})
    assert [(node["name"], node["running"]) for node in status["nodes"]] == [("live", 2)]
    text = lanes("status").out
    assert "No live node knows the task stranger: 2 jobs" in text and "Paused: lane heavy" in text


async def test_status_reads_no_finished_job(db, database_url):
    for state in STATES:
        add_jobs(database_url, state, 20)
    read = """select sum(seq_tup_read + idx_tup_fetch) from pg_stat_xact_user_tables
              where relname in ('operations', 'history')"""
    async with db.transaction(isolation="repeatable_read", readonly=True):
        before = await db.fetchval(read)
        assert (await read_status(db)).jobs == dict.fromkeys(STATES, 20)
        assert await db.fetchval(read) == before
        await db.fetch("select * from lanes.jobs")
        assert await db.fetchval(read) > before


def test_jobs_are_filtered(lanes, database_url):
    add_jobs(database_url, "waiting", 2)
    add_jobs(
        database_url, "failed", task="note", error="'100% wrong'", finished_at="now() - interval '2 days'"
    )
    add_jobs(database_url, "done", key="'old'")
    act(database_url, "prune", "key = 'old'")
    for options, ids in {
        "": [3, 2, 1],
        "1 4": [4, 1],
        "--limit 1": [3],
        "--state failed --state done": [3],
        "--lane heavy": [2, 1],
        "--task note": [3],
        "--key old": [4],
        "--error %": [3],
        "--since 1d": [2, 1],
        "--older-than 1d --task render": [],
    }.items():
        assert [job["id"] for job in lanes("jobs", "--json", *options.split()).json] == ids, options
    assert "--limit" in lanes("jobs", "--limit", 2).err


def test_show(lanes, database_url):
    add_jobs(database_url, "failed", key="'k'", args="""'{"n": 0.12345678901234567890123}'""", error="'boom'")
    query(
        database_url,
        "update lanes.history set elapsed = 1.5, compute = 0.1, peak_memory = 2e7, traceback = %s",
        ["Traceback:\n  line 7\nValueError: boom\n"],
    )
    text = lanes("show", 1).out
    assert text == lanes("show", "render", "k").out
    for part in ("failed", "heavy", "JST", "1.5 s", "100 ms", "20 MB", "\n    line 7\n"):
        assert part in text
    ran = lanes("show", 1, "--json")
    assert "0.12345678901234567890123" in ran.out
    assert (ran.json["attempts"][0]["compute"], ran.json["result"]) == (0.1, None)


def test_users_text_stays_text(lanes, database_url):
    text = "[bold]\x1b[2J\x9b\r\u202e"
    query(database_url, "select lanes.enqueue(%s, %s, jsonb_build_object('a', %s::text))", (text,) * 3)
    finish(database_url, state="failed")
    act(database_url, "retry")
    query(database_url, "update lanes.unfinished set error = %s", (text,))
    query(database_url, "update lanes.history set error = %s, traceback = %s", (text, text))
    for command in (["status"], ["jobs"], ["show", 1]):
        for out in (lanes(*command).out, lanes(*command, "--json").out):
            assert "[bold]\\" in out and out.replace("\n", "").isprintable()
    assert lanes("show", 1, "--json").json["key"] == text


def test_reports_do_not_import_the_app(lanes, database_url, tmp_path):
    write_config(tmp_path, database_url, app="missing:app")
    add_jobs(database_url, "waiting")
    assert [lanes(*command).status for command in (["status"], ["jobs"], ["show", 1], ["cancel", 1])] == [
        0
    ] * 4
