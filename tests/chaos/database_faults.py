"""Faults of PostgreSQL and of the way to it. Each returns whether it hit jobs in flight."""

import time

import psycopg

from tests.chaos.aiming import Missed, busy_life, running_job, soon
from tests.chaos.cluster import LEASE, ROLE
from tests.chaos.workload import ACCOUNTS

# Only the answer to a claim holds a job's arguments.
_IN_A_CLAIM = b'{"n": '


def cut_connections(soak, _, node):
    busy_life(soak, node)
    return node.proxy.cut() > 0


def lose_answer_to_commit(soak, _, node):
    return _lose_answer(soak, node, b"COMMIT")


def lose_answer_to_claim(soak, _, node):
    return _lose_answer(soak, node, _IN_A_CLAIM)


def _lose_answer(soak, node, containing):
    busy_life(soak, node)
    before = node.proxy.answers_lost
    node.proxy.lose_answer(containing)
    soon(lambda: node.proxy.answers_lost > before, 3)
    node.proxy.lose_answer(None)
    return node.proxy.answers_lost > before


def swallow_packets(soak, chance, node):
    """Of one role's connections, or of all that are open. New ones get through."""
    busy_life(soak, node)
    return node.proxy.swallow(chance.choice(["", "writer", "listen", "heartbeat", "claims", "marks"])) > 0


def partition_node(soak, chance, node):
    busy_life(soak, node)
    node.proxy.partition()
    time.sleep(chance.uniform(0.5, 2) * LEASE)
    node.proxy.heal()
    return True


def partition_lock_holder(soak, chance, node):
    """Its job would run on for long. Counts only if another node got the lock meanwhile."""
    busy_life(soak, node)
    lock, state = f"long {chance.random()}", "select state::text from lanes.jobs where id = %s"
    holder = soak.workload.add("locked", node=node.name, lock=lock, seconds=3 * LEASE)
    if not soon(lambda: holder in soak.cluster.noted("locked"), 5):
        raise Missed
    follower = soak.workload.add("locked_nap", lock=lock, seconds=0)
    node.proxy.partition()
    hit = soon(lambda: soak.cluster.value(state, [follower]) == "done", 4 * LEASE)
    node.proxy.heal()
    return hit


def restart_postgresql(soak, chance, _):
    return _outage(soak, chance, "fast")


def crash_postgresql(soak, chance, _):
    return _outage(soak, chance, "immediate")


def _outage(soak, chance, mode):
    if not soon(
        lambda: soak.cluster.value("select count(*) from lanes.unfinished where claim is not null"), 5
    ):
        raise Missed
    soak.cluster.server.stop(mode)
    time.sleep(chance.choice([0, 0, 1.5 * LEASE]))
    soak.cluster.server.start()
    return True


def lock_rows(soak, chance, _):
    """Counts only if a commit had to wait for them."""
    waiting = "select count(*) from pg_stat_activity where %s = any(pg_blocking_pids(pid))"
    with psycopg.connect(soak.cluster.url) as holder:
        holder.execute("select from accounts for update skip locked")
        soak.workload.add("transfer", accounts=chance.sample(range(ACCOUNTS), 2))
        hit = soon(lambda: soak.cluster.value(waiting, [holder.info.backend_pid]), 3)
        time.sleep(chance.uniform(0.3, LEASE))
    return hit


def read_only(soak, chance, _):
    def switch(value):
        soak.cluster.execute(f"alter system set default_transaction_read_only = {value}")
        soak.cluster.execute("select pg_reload_conf()")

    return _spell(soak, chance, "is read-only", lambda: switch("on"), lambda: switch("off"))


def connection_limit(soak, chance, _):
    """The sessions of `ctx.db` are ended too, and some others, so that new ones are needed."""

    def begin():
        soak.cluster.execute(f"alter role {ROLE} connection limit {chance.choice([0, 5])}")
        soak.cluster.execute(
            """select pg_terminate_backend(pid) from pg_stat_activity
               where usename = %s and (application_name like 'lanes reads%%' or random() < %s)""",
            [ROLE, chance.choice([0, 0.3])],
        )

    def end():
        soak.cluster.execute(f"alter role {ROLE} connection limit -1")

    return _spell(soak, chance, "too many connections", begin, end)


def _spell(soak, chance, cause, begin, end):
    """Counts only if a node logs the cause."""
    before = soak.cluster.times_logged(cause)
    soak.workload.add_many(20, "read", seconds=0.2)
    running_job(soak, "read")
    begin()
    try:
        time.sleep(chance.uniform(1, 2) * LEASE)
        return soak.cluster.times_logged(cause) > before
    finally:
        end()


def cancel_statements(soak, chance, _):
    """Counts only if it met both a job's query and one of lanes' own."""
    cancel = """select application_name like 'lanes reads%%', pg_cancel_backend(pid) from pg_stat_activity
                where usename = %s and state = 'active' and random() < 0.5"""
    soak.workload.add_many(20, "read", seconds=0.2)
    met, until = set(), time.monotonic() + chance.uniform(1, 1.5) * LEASE
    while time.monotonic() < until:
        met.update(of_a_job for of_a_job, _ in soak.cluster.execute(cancel, [ROLE]))
        time.sleep(0.02)
    return met == {True, False}
