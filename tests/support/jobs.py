"""Puts jobs into any state with no node to run them, through the queue's own functions where there are any.

`where` is a condition on lanes.jobs, and the values of columns are SQL expressions.
"""

from tests.support.postgres import query

_OUTCOMES = {"done": "done", "failed": "error", "cancelled": "cancelled", "uncertain": "lost"}


def add_jobs(
    url, state, count=1, task="render", *, key="gen_random_uuid()", args=None, run_at="null", **columns
):
    """`key`, `args` and `run_at` may use the row number n. Other `columns` are those of `change` or `finish`."""
    ending = {name: columns.pop(name) for name in ("finished_at", "result", "error") if name in columns}
    job = f"""jsonb_build_object('task', '{task}', 'key', {key}, 'run_at', {run_at},
                                 'args', ({args or "jsonb_build_object('doc', n)"})::jsonb)"""
    batch = f"(select jsonb_agg({job} order by n) from generate_series(1, {count}) n)"
    ids = [job_id for (job_id,) in query(url, f"select id from lanes.enqueue_jobs({batch}, true)")]
    added = f"id between {ids[0]} and {ids[-1]}"
    if state != "waiting":
        start(url, added)
    change(url, added, **columns)
    if state in _OUTCOMES:
        finish(url, added, state, **ending)
    return ids


def change(url, where="true", **columns):
    """Sets each column in whichever of lanes.operations and lanes.unfinished have it."""
    updates, unknown = [], set(columns)
    for table in ("operations", "unfinished"):
        names = f"select attname from pg_attribute where attrelid = 'lanes.{table}'::regclass"
        if own := {name for (name,) in query(url, names)} & set(columns):
            settings = ", ".join(f"{name} = {columns[name]}" for name in own)
            updates.append(f"{table} as (update lanes.{table} set {settings} where {_among(where)})")
            unknown -= own
    assert not unknown, unknown
    if updates:
        query(url, f"with {', '.join(updates)} select")


def start(url, where="true", node_id="null"):
    """Claims the jobs that are waiting, whatever they wait for."""
    query(
        url,
        f"""update lanes.unfinished
            set claim = nextval('lanes.claim_tokens'), node_id = {node_id}, claimed_at = now(), attempt = attempt + 1
            where claim is null and {_among(where)}""",
    )


def finishing(where="true", state="done", result="null", error="null"):
    """The statement that ends the running jobs."""
    return f"""
        select lanes.end_attempts(
            'n1', null, array_agg(id), array_agg(claim), array_agg('{state}'::lanes.job_state),
            array_agg('{_OUTCOMES[state]}'::text), charges => array_agg({state == "failed"}),
            results => array_agg(({result})::text), errors => array_agg(({error})::text), ages => array_agg(0::float8)
        ) from lanes.unfinished where claim is not null and {_among(where)} having count(*) > 0"""


def finish(url, where="true", state="done", *, finished_at=None, **ending):
    """Ends the jobs that are unfinished, each with one attempt."""
    ((ids,),) = query(url, f"select array(select id from lanes.unfinished where {_among(where)})")
    chosen = f"id = any('{{{','.join(map(str, ids))}}}')"
    start(url, chosen)
    query(url, finishing(chosen, state, **ending))
    if finished_at:
        backdate = f"update lanes.history set ended_at = {finished_at}, started_at = {finished_at}"
        query(url, f"{backdate} where is_final and job_id = any(%s)", [ids])


def act(url, action, where="true"):
    """Calls lanes.cancel, retry, prune or forget."""
    query(url, f"select lanes.{action}(array(select id from lanes.jobs where {where}))")


def _among(where):
    return f"id = any(array(select id from lanes.jobs where {where}))"
