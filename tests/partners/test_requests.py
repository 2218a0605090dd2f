import gzip
import traceback
from datetime import date
from decimal import Decimal

import pytest

from lanes import LanesError, PartnerError
from lanes.model.errors import ConfigError
from lanes.model.redaction import redact
from lanes.testing.partner import Answer, FakePartner


async def failure(call):
    with pytest.raises(PartnerError) as caught:
        await call
    return caught.value


async def test_a_request_keeps_the_base_path_and_its_reply_is_read(start, fake):
    fake.answer = Answer(201, {"id": 7}, headers={"X-Trace": "t"})
    client = start(url=f"{fake.url}/v1/").attempt()
    body = {"day": date(2030, 1, 2), "sum": Decimal("1.10")}
    reply = await client.post("/счёт #1?a=1", json=body, params={"b": "x&y", "c": True, "d": None})
    assert (reply.status, reply.json(), reply.headers["x-trace"]) == (201, {"id": 7}, "t")
    (seen,) = fake.applied
    assert (seen.path, dict(seen.query)) == ("/v1/счёт #1", {"a": "1", "b": "x&y", "c": "true"})
    assert seen.json() == {"day": "2030-01-02", "sum": "1.10"}
    assert seen.headers.getall("Content-Type") == ["application/json"]
    await client.put(f"{fake.url}/next", data={"a": "b c"})
    assert (fake.requests[1].path, fake.requests[1].body) == ("/next", b"a=b%20c")


@pytest.mark.parametrize(
    ("status", "retryable"), [(400, False), (422, False), (408, True), (409, True), (429, True), (500, True)]
)
async def test_the_status_decides_the_retry_unless_the_task_does(start, fake, status, retryable):
    fake.answer = status
    client = start().attempt()
    error = await failure(client.post("/x"))
    assert (error.status, error.retryable, error.charged, error.reply_lost) == (
        status,
        retryable,
        True,
        False,
    )
    assert (await client.post("/x", check=False)).status == status


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
async def test_a_redirect_is_not_followed(start, fake, status):
    with FakePartner() as other:
        fake.answer = Answer(status, headers={"Location": other.url})
        error = await failure(start().attempt().post("/x"))
    assert not error.retryable and "redirect" in str(error)
    assert not other.requests


async def test_a_bad_request_is_refused_unsent(start, fake):
    client = start(url=f"{fake.url}/v1").attempt()
    with FakePartner() as other:
        for path in (other.url, other.url.removeprefix("http:"), "/a/../../b", "/%2e%2e/b", "/a\r\nb"):
            assert not (await failure(client.get(path))).retryable
    for options in (
        {"headers": {"A": "b\r\nC: d"}},
        {"json": float("nan")},
        {"json": object()},
        {"jsn": 1},
        {"call": True},
    ):
        assert not (await failure(client.post("/x", **options))).retryable
    assert not fake.requests and not other.requests


@pytest.mark.parametrize("method", ["GET", "PUT", "DELETE", "POST"])
async def test_a_dropped_request_is_not_sent_again(start, fake, method):
    client = start().attempt()
    await client.get("/warm")
    fake.script(Answer(drop=True))
    error = await failure(client.request(method, "/x"))
    assert error.reply_lost and error.retryable
    assert len(fake.requests) == 2


@pytest.mark.parametrize("answer", [Answer(delay=600), Answer(body=b"x" * 10_000, drip=0.02)])
async def test_the_timeout_covers_the_whole_reply_and_frees_the_permit(start, fake, answer):
    node = start(timeout="600ms", concurrency=1)
    fake.script(answer)
    assert (await failure(node.attempt().post("/x"))).reply_lost
    assert (await node.attempt("other").post("/x")).ok


@pytest.mark.parametrize("packed", [False, True])
async def test_a_reply_over_the_limit_is_refused(start, fake, packed):
    body = bytes(2_000_000)
    fake.answer = (
        Answer(body=gzip.compress(body), headers={"Content-Encoding": "gzip"})
        if packed
        else Answer(body=body)
    )
    error = await failure(start(max_reply="100kB").attempt().get("/x"))
    assert not error.retryable and "max_reply" in str(error)
    assert (await start().attempt().get("/x")).body == body


async def test_cookies_are_not_kept(start, fake):
    fake.answer = Answer(headers={"Set-Cookie": "who=first"})
    node = start(url=fake.url.replace("127.0.0.1", "localhost"))  # aiohttp keeps none for an IP address
    await node.attempt("first").get("/x")
    await node.attempt("second").get("/x")
    assert "Cookie" not in fake.requests[1].headers


async def test_secrets_are_sent_but_never_shown(start, fake, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("LEDGER_TOKEN", "from-the-environment")
    (tmp_path / "key").write_text("from-a-file\n")
    node = start(
        headers={"Authorization": {"env": "LEDGER_TOKEN", "prefix": "Bearer "}, "X-Key": {"file": "key"}}
    )
    await node.attempt().get("/x")
    assert fake.requests[0].headers["Authorization"] == "Bearer from-the-environment"
    assert fake.requests[0].headers["X-Key"] == "from-a-file"
    assert redact("from-the-environment from-a-file") == "*** ***"
    params = {"q": "private"}
    fake.script(400, Answer(drop=True))
    errors = [await failure(node.attempt().get("/x", params=params)) for _ in range(2)]
    fake.go_down()
    errors.append(await failure(node.attempt().get("/x", params=params)))
    assert "is down" in caplog.text
    assert "private" not in caplog.text + "".join(
        line for e in errors for line in traceback.format_exception(e)
    )


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"rate": "10"}, "not a rate"),
        ({"rate": "0/s"}, "not a rate"),
        ({"url": "ledger.example.com"}, "http or https"),
        ({"url": "https://me:word@ledger.example.com"}, "no password"),
        ({"headers": {"A": "b\nc"}}, "one line"),
        ({"headers": {"A": {"env": "X", "file": "y"}}}, "must be text"),
        ({"headers": {"A": {"env": "LANES_NOT_SET"}}}, "LANES_NOT_SET"),
        ({"headers": {"A": {"file": "absent"}}}, "cannot be read"),
    ],
)
async def test_bad_config_is_named(start, table, message):
    with pytest.raises(ConfigError, match=rf"partners\.ledger.*{message}"):
        start(**table)


async def test_an_unknown_partner_is_named(start):
    with pytest.raises(LanesError, match="Did you mean ledger"):
        start().down_for("leger")


async def test_another_job_generation_or_query_has_another_key(start, fake):
    node = start()
    for client in (node.attempt(), node.attempt(), node.attempt(generation=2), node.attempt("other")):
        await client.post("/x")
    await node.attempt().post("/x", params={"page": 2})
    assert len(fake.applied) == 4
