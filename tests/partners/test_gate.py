import asyncio
import logging
from dataclasses import replace
from time import monotonic

import pytest

from lanes import Context, PartnerError
from lanes.model.meter import Meter
from lanes.testing.partner import Answer


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


async def failure(call):
    with pytest.raises(PartnerError) as caught:
        await call
    return caught.value


async def test_concurrency_is_reached_and_not_passed(start, fake):
    fake.answer = Answer(delay=0.2)
    node, meters = start(concurrency=3), [Meter() for _ in range(9)]
    await asyncio.gather(*(node.attempt(str(n), meter).post("/x") for n, meter in enumerate(meters)))
    assert fake.peak_concurrency == 3
    assert meters[0].stalled < 0.35 < meters[-1].stalled


async def test_requests_keep_to_the_rate(start, fake):
    node, began = start(rate="1200/min", concurrency=20), monotonic()
    await asyncio.gather(*(node.attempt(str(n)).get("/x") for n in range(10)))
    assert all(seen.at - began >= n * 0.05 for n, seen in enumerate(fake.requests))


async def test_a_short_pause_is_waited_out_by_every_job(start, fake):
    node = start()
    fake.script(Answer(429, headers={"Retry-After": "0.5"}))
    assert not (await failure(node.attempt().post("/x"))).charged
    assert not node.held_tasks()
    await node.attempt("other").post("/x")
    assert fake.requests[1].at - fake.requests[0].at >= 0.5


async def test_a_long_pause_frees_the_slot_unless_the_job_runs_at_most_once(start, fake):
    node = start()
    fake.script(Answer(429, headers={"Retry-After": "600"}))
    await failure(node.attempt().post("/x"))
    error = await failure(node.attempt("other").post("/x"))
    assert not error.charged and not error.reply_lost and 500 < error.retry_after <= 600
    assert node.changes == [{"export": "ledger"}]
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(node.attempt("once", at_most_once=True).post("/x"), 0.2)
    with pytest.raises(PartnerError):
        async with node.permit("ledger", Context(), Meter()):
            pass
    assert len(fake.requests) == 1


async def test_an_outage_holds_tasks_and_one_probe_ends_it(start, fake, caplog):
    caplog.set_level(logging.INFO, "lanes.partner")
    node = start()
    fake.go_down()
    error = await failure(node.attempt().post("/x"))
    assert (error.retryable, error.charged, error.reply_lost) == (True, False, False)
    assert node.changes == [{"export": "ledger"}]
    await until(lambda: len(node.changes) == 2)
    assert not node.held_tasks() and node.down_for("ledger") > 0
    assert node.stranded_tasks(0.1) == {"export": "ledger"} and not node.stranded_tasks(600)
    fake.come_up()
    once = node.attempt("once", at_most_once=True)
    calls = [*(node.attempt(str(n)).post("/x") for n in range(3)), once.post("/x")]
    probe, *refused, waited = await asyncio.gather(*calls, return_exceptions=True)
    assert probe.ok and waited.ok and [error.charged for error in refused] == [False, False]
    assert not node.held_tasks() and node.down_for("ledger") == 0
    assert [record.levelname for record in caplog.records if record.name == "lanes.partner"] == [
        "WARNING",
        "INFO",
    ]


async def test_a_cancelled_probe_lets_another_go(start, fake):
    node = start(concurrency=1)
    fake.go_down()
    await failure(node.attempt().post("/x"))
    fake.come_up()
    fake.script(Answer(delay=600))
    await until(lambda: not node.held_tasks())
    probe = asyncio.create_task(node.attempt("new").post("/x"))
    await until(lambda: fake.requests)
    assert node.held_tasks()
    probe.cancel()
    await asyncio.wait([probe])
    assert (await node.attempt("other").post("/x")).ok


async def test_jobs_are_charged_again_after_giving_up(start, fake):
    node = start(give_up_after="200ms")
    fake.go_down()
    assert not (await failure(node.attempt().post("/x"))).charged
    await until(lambda: not node.held_tasks())
    assert (await failure(node.attempt("other").post("/x"))).charged
    assert not node.held_tasks()


async def test_a_new_give_up_after_counts_from_the_outages_start_and_keeps_its_pause(start, fake):
    node = start()
    fake.script(Answer(429, headers={"Retry-After": "600"}))
    await failure(node.attempt().post("/x"))
    node.reconfigure({"ledger": replace(node.config, give_up_after=1e-6)})
    assert not node.held_tasks()
    assert (await failure(node.attempt("other").post("/x"))).charged
    assert len(fake.requests) == 1


async def test_an_attempts_permit_serves_its_own_requests_only(start, fake):
    fake.answer = Answer(delay=0.02)
    node, context, meter = start(concurrency=1), Context(), Meter()
    async with node.permit("ledger", context, meter):
        other = asyncio.create_task(node.attempt("other").get("/other"))
        client = node.client_for(context, meter)
        await asyncio.gather(*(client.get("/own") for _ in range(3)))
    await other
    assert [seen.path for seen in fake.requests] == ["/own"] * 3 + ["/other"]
    assert fake.peak_concurrency == 1


async def test_a_retry_after_binds_the_job_that_got_it_even_when_others_may_go(start, fake, monkeypatch):
    monkeypatch.setattr("lanes.policy.breaker.UNCONFIRMED_PAUSE", 0.1)
    node = start()
    fake.script(Answer(503, headers={"Retry-After": "600"}))
    await failure(node.attempt().post("/x"))
    await node.attempt("other").post("/x")
    assert (await failure(node.attempt().post("/x"))).retry_after > 500
    assert len(fake.requests) == 2


async def pay(node, n):
    try:
        return (await node.attempt(str(n), at_most_once=True).post("/pay?card=1", json=n)).status
    except PartnerError as error:
        return error.status


@pytest.mark.parametrize(
    ("answer", "spent"),
    [(500, 5), (503, 5), (Answer(drop=True), 5), (Answer(503, headers={"Retry-After": "0"}), 2)],
)
async def test_at_most_once_jobs_are_not_spent_as_probes(start, fake, answer, spent):
    fake.answer = answer
    node = start(concurrency=1)
    jobs = asyncio.gather(*(pay(node, n) for n in range(10)))
    await until(lambda: fake.checks and not fake.in_flight)
    assert node.parked(["export"]) == 10 - spent and node.held_tasks()
    assert (fake.checks[0].path, dict(fake.checks[0].query)) == ("/pay", {})
    fake.answer = 200
    assert (await jobs).count(200) == 10 - spent
    assert (len(fake.requests), fake.peak_concurrency) == (10, 1) and not node.held_tasks()


async def test_a_job_is_risked_now_and_then_if_checks_tell_nothing(start, fake, monkeypatch):
    monkeypatch.setattr("lanes.policy.trial.FIRST_WAIT", 1)
    fake.answer = lambda request: 503 if request.json() < 5 or len(fake.requests) == 6 else 200
    node = start(concurrency=1)
    assert (await asyncio.gather(*(pay(node, n) for n in range(9)))).count(200) == 3
    times = [request.at for request in fake.requests]
    assert times[5] - times[4] >= 1 and times[6] - times[5] >= 2


async def test_an_at_most_once_job_with_a_vendors_client_starts_only_when_the_partner_is_back(start, fake):
    node, context = start(), Context("vendor", at_most_once=True)

    async def starts():
        try:
            async with node.permit("ledger", context, Meter()):
                return True
        except PartnerError:
            return False

    fake.go_down()
    await failure(node.attempt().post("/x"))
    await until(lambda: not node.held_tasks())
    assert not await starts() and "vendor" in node.held_tasks()
    fake.come_up()
    await until(lambda: not node.held_tasks())
    assert await starts()


async def test_an_at_most_once_job_fails_unsent_when_the_partner_is_given_up(start, fake):
    node = start(give_up_after="300ms")
    fake.go_down()
    error = await failure(node.attempt(at_most_once=True).post("/x"))
    assert error.charged and "not sent" in str(error)
