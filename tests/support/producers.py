"""A config, tasks and ready-made rows for tests of the client and the commands."""

import lanes
from tests.support.postgres import query

app = lanes.App()


@app.task(lane="heavy", key="{doc}", size="pages")
def render(doc: int, pages: int = 1) -> None: ...


@app.task(lane="light", key="{name}")
def note(name: str, text: str = "") -> None: ...


@app.task(lane="light", key="all", once_per="window")
def nightly() -> None: ...


def write_config(folder, url, app="tests.support.producers:app"):
    path = folder / "lanes.toml"
    path.write_text(f"""
        app = "{app}"
        database.url = "{url}"
        window.timezone = "Asia/Tokyo"
        lanes.heavy.kind = "process"
        lanes.light.kind = "process"
    """)
    return path


def add_jobs(url, state, count=1, task="render", **columns):
    """Jobs in any state, with no node to run them. `columns` are SQL expressions of the row number n."""
    values = {
        "id": "nextval('lanes.job_ids')",
        "task": f"'{task}'",
        "key": "gen_random_uuid()",
        "args": "jsonb_build_object('doc', n)",
        "args_bytes": "20",
        "state": f"'{state}'",
        "enqueued_at": "now()",
        "run_at": "now()",
        "ready": "true",
    }
    if state == "running":
        values |= {"claim": "nextval('lanes.claim_tokens')", "claimed_at": "now()", "attempt": "1"}
    elif state != "waiting":
        values |= {"finished_at": "now()", "attempt": "1"}
    values |= columns
    statement = f"""insert into lanes.jobs ({", ".join(values)})
                    select {", ".join(map(str, values.values()))} from generate_series(1, {count}) n returning id"""
    return [job_id for (job_id,) in query(url, statement)]


def add_attempts(url, error=None, traceback=None):
    """One for each job."""
    query(
        url,
        """insert into lanes.attempts (job_id, claim, started_at, generation, number, charged, outcome, task, node,
                                       elapsed, compute, peak_memory, error, traceback)
           select id, nextval('lanes.claim_tokens'), now(), 1, 1, true, 'error', task, 'n1', 1.5, 0.1, 2e7, %s, %s
           from lanes.jobs""",
        (error, traceback),
    )


def add_node(url, name, tasks=(), silent="0s", stopped=None):
    ((node_id,),) = query(
        url,
        """insert into lanes.nodes (name, host, pid, version, tasks, lease, heartbeat_at, stopped_at)
           values (%s, 'host', 7, '0', %s, '1h', now() - %s::interval, now() - %s::interval) returning id""",
        (name, list(tasks), silent, stopped),
    )
    return node_id
