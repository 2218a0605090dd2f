"""Keeps passwords and tokens out of logs and stored errors."""

import re
from urllib.parse import unquote

_HIDDEN = "***"
_SHORTEST_SECRET = 4
_NAMES = "password|passwd|secret|token|(?:api|secret|access)[_-]?key"
_PATTERNS = re.compile(
    rf"""(://[^/\s:@]{{0,256}}:)[^/\s]{{1,512}}(?=@)
      | (\b(?:Bearer|Basic)\ )(?=[\w.~+/-]{{0,64}}[\d=_])[\w.~+/=-]{{8,}}
      | ((?:{_NAMES}|signature)=)(?!b['"])[^\s&'"]+
      | ((?:{_NAMES})['"]?\ ?[=:]\ ?b?")(?:\\.|[^"\\\n])+
      | ((?:{_NAMES})['"]?\ ?[=:]\ ?b?')(?:\\.|[^'\\\n])+""",
    re.IGNORECASE | re.VERBOSE,
)
_secrets: list[str] = []


def keep_secret(secret: str) -> None:
    """From now on, this process hides `secret` wherever it appears."""
    if len(secret) >= _SHORTEST_SECRET and secret not in _secrets:
        _secrets.append(secret)
        _secrets.sort(key=len, reverse=True)


def keep_url_secret(url: str) -> None:
    for password in re.findall(r"://[^/:@]*:(.*)@", url) + re.findall(r"[?&]password=([^&]*)", url):
        keep_secret(password)
        keep_secret(unquote(password))


def known_secrets() -> list[str]:
    return list(_secrets)


def redact(text: str) -> str:
    for secret in _secrets:
        text = text.replace(secret, _HIDDEN)
    return _PATTERNS.sub(lambda found: found[found.lastindex or 0] + _HIDDEN, text)
