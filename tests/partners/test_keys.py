"""Which key a call gets, and what becomes of a job whose call may have been applied."""

import asyncio
import itertools
import random
from contextlib import suppress

import pytest

import lanes
from lanes import Context, PartnerError
from lanes.host.tasks import background
from lanes.operations import actions
from lanes.operations.selection import Selection
from lanes.partners.call_record import CallRecord
from lanes.policy.idempotency_keys import CallKeys
from lanes.testing import Answer, Sandbox

LOST = Answer(drop=True)
app = lanes.App()
bodies, numbers = {}, itertools.count()


@app.task(lane="external", key="{n}", attempts=3)
async def keyed(ctx: lanes.Context, n: int):
    return await bodies[n](ctx.partner("ledger"), ctx.attempt)


@app.task(lane="external", key="{n}", at_most_once=True)
async def once(ctx: lanes.Context, n: int):
    return await bodies[n](ctx.partner("ledger"), ctx.attempt)


class Case:
    """One job, whose task is a function of the partner and the attempt's number."""

    def __init__(self, box):
        self.box, self.n, self.ledger = box, next(numbers), box.partner("ledger")
        self.ledger.answer = 200
        for seen in (self.ledger.requests, self.ledger.applied, self.ledger._script):
            seen.clear()

    def run(self, body, *answers, task=keyed, retries=True):
        bodies[self.n], self.task = body, task
        self.ledger.script(*answers)
        return self.resume(retries)

    def resume(self, retries=True):
        self.job = self.box.run(self.task.job(self.n), follow_ups=False, retries=retries)
        return self.job.state

    def act(self, action):
        self.box._runner.run(actions.apply(self.box._engine.connection, action, Selection(ids=[self.job.id])))
        return self.resume()

    def age(self, interval):
        self.box.execute(f"update lanes.calls set sent_at = sent_at - interval '{interval}'")

    @property
    def applied(self):
        return [request.json() for request in self.ledger.applied]

    @property
    def keys(self):
        return [request.key for request in self.ledger.requests]


@pytest.fixture(scope="module")
def box():
    with Sandbox(app) as sandbox:
        yield sandbox


@pytest.fixture
def case(box):
    return Case(box)


async def pay(ledger, _attempt):
    await ledger.post("/payments", json="a")


@pytest.mark.parametrize("changed", ["json", "params"])
@pytest.mark.parametrize("answer", [LOST, 500, 504])
def test_a_changed_repeat_is_not_sent_even_if_the_task_catches_the_error(case, answer, changed):
    async def body(ledger, _):
        for stamp in range(2):
            with suppress(PartnerError):
                await ledger.post("/payments", **{changed: {"at": stamp}})
        with suppress(PartnerError):
            await ledger.post("/receipts")
        return lanes.Sql("select 1 / 0")

    assert case.run(body, answer) == "uncertain"
    assert "call=" in case.job.error and (len(case.keys), case.job.attempts) == (1, 1)


@pytest.mark.parametrize("answer", [422, 429, 409])
@pytest.mark.parametrize("caught", [True, False])
def test_a_call_that_was_certainly_not_applied_stops_no_other(case, answer, caught):
    async def body(ledger, attempt):
        if attempt == 1:
            await ledger.post("/payments", json="a", check=False)
            if not caught:
                raise ConnectionError
        await ledger.post("/payments", json="b")

    assert case.run(body, answer) == "done"
    assert case.applied == ["b"] and len(set(case.keys)) == 2


def test_a_call_that_found_no_connection_may_change(case):
    async def body(ledger, attempt):
        await ledger.post("/payments", json=attempt)

    case.ledger.go_down()
    try:
        assert case.run(body, retries=False) == "waiting"
    finally:
        case.ledger.come_up()
    assert (case.resume(), case.applied) == ("done", [2])
    assert (case.act(actions.FORGET), case.applied) == ("done", [2])


def test_a_resumed_job_waits_for_a_person_and_then_goes_on(case):
    async def body(ledger, attempt):
        for line in "abc"[attempt > 1 :]:
            await ledger.post("/lines", json=line)
            if attempt == 1:
                raise ConnectionError

    assert (case.run(body), case.applied) == ("uncertain", ["a"])
    assert (case.act(actions.RETRY), case.applied) == ("done", ["a", "b", "c"])


def test_repeats_keep_their_keys_in_any_order_and_may_be_followed_by_new_calls(case):
    async def body(ledger, attempt):
        items = "aabc" if attempt == 1 else "cabaad"
        await asyncio.gather(*(ledger.post("/lines", json=item) for item in items))
        if attempt == 1:
            raise ConnectionError

    assert case.run(body) == "done"
    assert sorted(case.applied) == list("aaabcd") and len(case.keys) == 10


def test_a_tasks_own_repeat_keeps_its_key(case):
    async def body(ledger, _):
        with suppress(PartnerError):
            await ledger.post("/lines", json="a")
        for line in "ab":
            await ledger.post("/lines", json=line)

    assert (case.run(body, LOST), case.applied) == ("done", ["a", "b"])


@pytest.mark.parametrize("option", [{"call": "pay"}, {"headers": {"IDEMPOTENCY-KEY": "mine"}}])
def test_a_named_call_has_one_key_whatever_its_body_or_query(case, option):
    async def body(ledger, attempt):
        await ledger.post("/payments", json=attempt, params={"at": attempt}, **option)

    assert case.run(body, LOST, 500) == "done"
    assert case.act(actions.FORGET) == "done"
    assert (len(case.keys), len(set(case.keys)), case.applied) == (4, 1, [1])
    assert (case.keys[0] == "mine") == ("headers" in option)


@pytest.mark.parametrize(("second", "state"), [("a", "done"), ("b", "uncertain")])
def test_a_call_that_is_given_a_name_between_attempts_is_not_applied_twice(case, second, state):
    async def body(ledger, attempt):
        await (pay(ledger, attempt) if attempt == 1 else ledger.post("/payments", json=second, call="pay"))

    assert (case.run(body, LOST, 500), case.applied) == (state, ["a"])


def test_a_post_that_reads_and_a_put_may_change_and_never_share_a_key(case):
    async def body(ledger, attempt):
        await ledger.post("/search", json=attempt, call=False)
        await ledger.put("/status", json=attempt)

    assert (case.run(body, LOST, 200, LOST), case.applied) == ("done", [1, 2, 2, 3, 3])
    assert not case.box.rows("select from lanes.calls where job_id = $1", case.job.id)


def test_keys_are_the_same_after_forget(case):
    async def body(ledger, _):
        await ledger.post("/invoices", json=next(numbers))
        for line in "abb":
            await ledger.post("/lines", json=line)

    assert case.run(body) == case.act(actions.FORGET) == "done"
    assert case.keys[:4] == case.keys[4:] and len(set(case.keys)) == 4


@pytest.mark.parametrize(
    ("answers", "state"),
    [
        ((LOST, 422), "uncertain"),
        ((500, 400), "uncertain"),
        ((LOST, 409, 409), "uncertain"),
        ((LOST, 500, 500, 500), "uncertain"),
        ((429, 422), "failed"),
        ((500, 500, 500), "failed"),
    ],
)
def test_a_job_does_not_end_as_failed_while_an_outcome_is_unknown(case, answers, state):
    case.ledger.answer = answers[-1]
    assert case.run(pay, *answers) == state
    assert len(set(case.keys)) == 1
    assert ("POST /payments to partner ledger may have been applied" in case.job.error) == (state != "failed")


@pytest.mark.parametrize(("answer", "state"), [(LOST, "uncertain"), (200, "failed")])
def test_the_doubt_outlasts_attempts_that_call_nobody(case, answer, state):
    async def body(ledger, attempt):
        if attempt == 1:
            await pay(ledger, attempt)
        raise ValueError

    assert case.run(body, answer) == state


def test_a_refusal_among_calls_under_way_is_a_plain_failure(case):
    async def body(ledger, _):
        await asyncio.gather(*(ledger.post("/lines", json=line) for line in "ab"))

    case.ledger.answer = lambda request: 422 if request.json() == "a" else Answer(delay=0.1)
    assert case.run(body) == "failed"


@pytest.mark.parametrize("option", [{}, {"call": "pay"}])
@pytest.mark.parametrize("answer", [LOST, 200])
def test_a_repeat_is_not_sent_once_the_partner_has_forgotten_the_key(case, answer, option):
    async def body(ledger, attempt):
        await ledger.post("/payments", json="a", **option)
        if attempt < 3:
            raise lanes.Snooze("1h")

    case.run(body, answer, retries=False)
    case.age("23 hours")
    assert case.resume(retries=False) == "waiting"
    case.age("1 hour")
    assert (case.resume(), len(case.keys)) == ("uncertain", 2) and "key_lifetime" in case.job.error
    assert (case.act(actions.RETRY), len(case.keys), len(set(case.keys))) == ("done", 3, 1)


@pytest.mark.parametrize(("answer", "state"), [(500, "uncertain"), (422, "done")])
def test_a_late_retry_of_a_failed_job_is_sent_only_if_nothing_was_applied(case, answer, state):
    case.ledger.answer = answer
    assert case.run(pay) == "failed"
    case.age("2 days")
    case.ledger.answer = 200
    assert case.act(actions.RETRY) == state


@pytest.mark.parametrize(
    ("answer", "then", "state"),
    [
        *((status, None, "uncertain") for status in (500, 503, 524, 303)),
        (Answer(503, headers={"Retry-After": "5"}), None, "uncertain"),
        (500, ValueError(), "uncertain"),
        (500, lanes.Fail("no"), "uncertain"),
        (LOST, lanes.Snooze("1s"), "uncertain"),
        (200, ValueError(), "uncertain"),
        (200, lanes.Snooze("1s"), "uncertain"),
        (200, lanes.Fail("declined"), "failed"),
        (402, None, "failed"),
    ],
)
def test_an_at_most_once_job_whose_call_may_have_been_applied(case, answer, then, state):
    async def body(ledger, attempt):
        with suppress(PartnerError if then else ()):
            await pay(ledger, attempt)
        if attempt == 1:
            raise then

    assert (case.run(body, answer, task=once), len(case.keys)) == (state, 1)
    if state == "uncertain":
        assert (case.act(actions.RETRY), len(case.keys)) == ("done", 2)


def test_an_at_most_once_job_may_poll_and_be_turned_away(case):
    async def body(ledger, attempt):
        if not (await ledger.post("/status", call=False, check=False)).ok:
            raise lanes.Snooze("1s")
        await pay(ledger, attempt)

    assert case.run(body, 500, 200, Answer(429, headers={"Retry-After": "1"}), task=once) == "done"
    assert [request.path for request in case.ledger.applied].count("/payments") == 1


@pytest.mark.parametrize("seed", range(40))
def test_no_call_is_applied_twice_or_dropped_whatever_the_task_and_the_partner_do(case, seed):
    chance = random.Random(seed)
    stamps, resumes, shuffles, catches = (chance.random() < 0.3 for _ in range(4))
    sent = set()

    async def send(ledger, line):
        for last in (False, True):
            try:
                await ledger.post("/lines", json=[line, stamps and chance.random()])
                sent.add(line)
                break
            except PartnerError:
                if last or not catches:
                    raise

    async def body(ledger, _):
        lines = [line for line in "abcd" if not (resumes and line in sent)]
        if shuffles:
            chance.shuffle(lines)
            await asyncio.gather(*(send(ledger, line) for line in lines))
        else:
            for line in lines:
                await send(ledger, line)

    case.ledger.answer = lambda _: chance.choice([200] * 8 + [LOST, 429, 500])
    state = case.run(body)
    applied = sorted(line for line, _ in case.applied)
    assert applied == (list("abcd") if state == "done" else sorted(set(applied)))
    assert sent <= set(applied)


class CountingLink:
    def __init__(self, connection):
        self.connection, self.calls = connection, 0

    async def retry(self, work, *args):
        self.calls += 1
        return await work(self.connection, *args)


async def test_calls_share_commits_and_an_outdated_attempt_is_refused(db):
    await db.execute("select lanes.enqueue('t', n::text, '{}') from generate_series(1, 100) n")
    await db.execute("update lanes.unfinished set attempt = 2 where id = 100")
    record = CallRecord(link := CountingLink(db))
    call = CallKeys("operation").take("ledger", "POST", "/", b"", "POST /")
    call.sent_at = 0.0
    async with background() as tasks:
        tasks.start_soon(record.serve)
        taken = await asyncio.gather(*(record.write(Context(job_id=n), [call]) for n in range(1, 101)))
    assert (taken, link.calls) == ([True] * 99 + [False], 1)
    assert await db.fetchval("select count(*) from lanes.calls where state = 'lost'") == 99
