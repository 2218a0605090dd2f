"""Faults that come through jobs and the partner. Each returns whether it hit jobs in flight."""

import asyncio
import time

import asyncpg
from psycopg.types.json import Jsonb

from lanes.operations import actions
from lanes.operations.selection import Selection
from lanes.testing.partner import Answer
from tests.chaos.aiming import running_job, soon
from tests.chaos.cluster import LEASE
from tests.chaos.ledger import USUAL


def replace_running(soak, *_):
    job = running_job(soak, "slow")
    arguments = Jsonb(job.args | {"version": job.args.get("version", 1) + 1})
    replace = "select state::text from lanes.enqueue('slow', %s, %s, replace => true)"
    return soak.cluster.value(replace, [job.key, arguments]) == "running"


def cancel_running(soak, chance, _):
    job = running_job(soak, chance.choice(["slow", "nap", "once", "locked"]))
    soak.cancelled.add(job.id)

    async def cancel():
        connection = await asyncpg.connect(soak.cluster.url)
        try:
            await actions.apply(connection, actions.CANCEL, Selection(ids=[job.id], states=["running"]))
        finally:
            await connection.close()

    asyncio.run(cancel())
    return _attempted(soak, job.id, "cancelled")


def job_blocks_loop(soak, *_):
    job_id = soak.workload.add("block_loop", seconds=1.5 * LEASE)
    return soon(lambda: _attempted(soak, job_id, "done"), 15 * LEASE)


def job_kills_node(soak, *_):
    return _doom(soak, stuck=False)


def job_hangs_node(soak, *_):
    return _doom(soak, stuck=True)


def _doom(soak, stuck):
    before = len(soak.cluster.noted("doomed"))
    soak.workload.add("end_node", stuck=stuck)
    return soon(lambda: len(soak.cluster.noted("doomed")) > before, 10 * LEASE)


def _attempted(soak, job_id, outcome):
    return soak.cluster.value(
        "select true from lanes.attempts where job_id = %s and outcome = %s", [job_id, outcome]
    )


def partner_down(soak, chance, _):
    partner = soak.cluster.partner
    partner.answer = Answer(delay=0.3)
    hit = soon(lambda: partner.in_flight, 3)
    partner.go_down()
    time.sleep(chance.uniform(0.3, 1.5))
    partner.answer = USUAL
    partner.come_up()
    return hit


def partner_hangs_or_drips(soak, chance, _):
    return _answer_with(soak, chance, [Answer(delay=60), Answer(body=b" " * 999, drip=0.2)])


def partner_drops_replies(soak, chance, _):
    return _answer_with(soak, chance, [Answer(drop=True)])


def partner_errors(soak, chance, _):
    pauses = [Answer(429, headers={"Retry-After": text}) for text in ("1", "soon", "-5", "1e999")]
    return _answer_with(soak, chance, [Answer(500), Answer(503), *pauses])


def partner_redirects_or_floods(soak, chance, _):
    """A job that meets either may fail for good."""
    answers = [Answer(302, headers={"Location": "/moved"}), Answer(body=b" " * 10**6)]
    return _answer_with(soak, chance, answers, soak.refused_for_good)


def _answer_with(soak, chance, answers, remember=None):
    met = []

    def answer(request):
        met.append(request)
        if remember is not None:
            remember.add(request.json()["job"])
        return chance.choice(answers)

    soak.cluster.partner.answer = answer
    soon(lambda: met, 3)
    soon(lambda: len(met) >= 8, 0.7)
    soak.cluster.partner.answer = USUAL
    return bool(met)
