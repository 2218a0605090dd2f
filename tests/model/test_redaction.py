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
