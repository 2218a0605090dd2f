"""Jobs that the queue and the app disagree about."""

from tests.support.jobs import add_jobs
from tests.support.postgres import query


def test_check_reports_the_jobs_that_no_longer_fit(lanes, database_url):
    add_jobs(database_url, "waiting", 6000)
    for state in ("done", "cancelled"):
        add_jobs(database_url, state, args="'{}'")
    assert lanes("check").status == 0

    first, _ = add_jobs(
        database_url, "waiting", 2, args="""'{"doc": "seven"}'""", run_at="now() + interval '1h'"
    )
    add_jobs(database_url, "failed", args="""'{"document": 7}'""")
    add_jobs(database_url, "uncertain", task="renamed")
    checked = lanes("check")
    assert checked.status == 1 and "All is in order" not in checked.out
    assert "3 jobs of render cannot run: 2 waiting, 1 failed" in checked.out
    assert f"job {first}," in checked.out and "doc: Expected `int`" in checked.out
    assert 'name="renamed"' in checked.out
    listed = lanes("check", "--json")
    assert listed.status == 1
    assert [
        (each["task"], each["fault"], each["waiting"], each["failed"]) for each in listed.json["misfits"]
    ] == [
        ("renamed", "unknown", 0, 1),
        ("render", "arguments", 2, 1),
    ]


def test_an_action_finds_a_lane_before_any_node_has_started_and_refuses_a_misspelt_task(lanes, database_url):
    query(database_url, "delete from lanes.tasks")
    add_jobs(database_url, "waiting", 2)
    add_jobs(database_url, "waiting", task="note")
    misspelt = lanes("cancel", "--task", "rendr")
    assert misspelt.status == 2 and "Did you mean render" in misspelt.err
    assert lanes("cancel", "--task", "nightly").out == "0 jobs cancelled.\n"
    assert lanes("cancel", "--task", "note", "--lane", "heavy").out == "0 jobs cancelled.\n"
    assert lanes("cancel", "--lane", "heavy").out == "2 jobs cancelled.\n"
