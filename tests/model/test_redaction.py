import io
import json
from urllib.parse import quote, urlencode

import pytest

from lanes.model import redaction


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("postgresql://app:p@ss@db/x", "postgresql://app:***@db/x"),
        ("Authorization: Bearer abc123def456", "Authorization: Bearer ***"),
        ("/a?access_token=abc&page=2", "/a?access_token=***&page=2"),
        ('{"password": "it\'s \\"me"}', '{"password": "***"}'),
        ("SECRET_KEY = 'a b'", "SECRET_KEY = '***'"),
        ("token=b'abc'", "token=b'***'"),
        ("Basic arithmetic, and a token: none", "Basic arithmetic, and a token: none"),
    ],
)
def test_the_usual_forms_are_hidden(text, shown):
    assert redaction.redact(text) == shown


def test_a_known_password_is_hidden_in_both_spellings(monkeypatch):
    monkeypatch.setattr(redaction, "_secrets", [])
    redaction.keep_url_secret("postgresql://app:one%20two@db/x")
    assert redaction.redact("one two, one%20two") == "***, ***"


def test_a_secret_is_hidden_however_it_is_escaped(monkeypatch):
    monkeypatch.setattr(redaction, "_secrets", [])
    redaction.keep_secret(secret := 'a/b+c "é"\\d')
    spelt = [quote(secret), urlencode({"k": secret}), json.dumps(secret), repr(secret)]
    assert [redaction.redact(text) for text in spelt] == ["***", "k=***", '"***"', "'***'"]


@pytest.mark.parametrize("text", ['GET "/a?token=abc" failed', "token=abc\nnext", "password=a\\b next"])
def test_json_stays_whole_when_it_is_filtered_again(text):
    hidden = redaction.redact(text)
    assert json.loads(redaction.redact(json.dumps(hidden))) == hidden
    assert "abc" not in json.loads(redaction.redact(json.dumps(text)))


def test_a_stream_is_filtered_for_those_who_hold_it_already():
    stream = io.TextIOWrapper(io.BytesIO(), write_through=True)
    redaction.hide_secrets_in(stream)
    print("token=abc", file=stream)
    stream.writelines(["secret=abc"])
    assert stream.buffer.getvalue() == b"token=***\nsecret=***"
