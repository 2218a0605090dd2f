"""A `[partners.NAME]` table."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from lanes.model.parsing import duration, size, text, whole
from lanes.model.units import to_seconds

HTTP_TOKEN = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")
_FRAMING_HEADERS = ("content-length", "transfer-encoding")


@dataclass(frozen=True)
class HeaderSource:
    """A header whose value is `prefix`, then the content of the variable or the file if one is named."""

    name: str
    prefix: str = field(default="", repr=False)
    env: str | None = None
    file: str | None = None


def check_header(name: object, value: object) -> None:
    """The messages never show the value, which may be a secret."""
    if not isinstance(name, str) or not HTTP_TOKEN.fullmatch(name):
        raise ValueError("a header's name may hold only letters, digits and signs such as - and _.")
    if name.lower() in _FRAMING_HEADERS:
        raise ValueError(f"the header {name} is worked out from the body. Leave it out.")
    if not isinstance(value, str) or CONTROL_CHARACTER.search(value):
        raise ValueError(f"the header {name} must be one line of text, with no control characters.")


def _headers(table: object) -> tuple[HeaderSource, ...]:
    if not isinstance(table, dict):
        raise ValueError('must be a table, such as { Accept = "application/json" }.')
    return tuple(_header(name, value) for name, value in table.items())


def _header(name: str, value: object) -> HeaderSource:
    if name.lower() == "idempotency-key":
        raise ValueError("one Idempotency-Key for all requests would make them one operation. Leave it out.")
    if not isinstance(value, dict):
        check_header(name, value)
        return HeaderSource(name, str(value))
    named = all(isinstance(part, str) and "\0" not in part for part in value.values())
    if not named or set(value) - {"prefix"} not in ({"env"}, {"file"}):
        raise ValueError(
            f'{name} must be text, {{ env = "VARIABLE" }} or {{ file = "PATH" }}. '
            'The last two may add prefix = "Bearer ".'
        )
    check_header(name, value.get("prefix", ""))
    return HeaderSource(name, **value)


def _base_url(value: object) -> str:
    url = text(value)
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        usable = False
    if not usable or re.search(r"[\s\\]", url) or CONTROL_CHARACTER.search(url):
        raise ValueError('must be an http or https address, such as "https://ledger.example.com/v1".')
    if "@" in parts.netloc or "?" in url or "#" in url:
        raise ValueError("must have no password, query or fragment. Put credentials in headers.")
    return url.rstrip("/")


def _rate(value: object) -> float:
    found = re.fullmatch(r"(\d{1,9}(?:\.\d{1,9})?) ?/ ?(\d{0,6}) ?(s|m|min|h|d)", str(value).strip())
    if not found or not float(found[1]) or not int(found[2] or 1):
        raise ValueError(
            f'{value!r} is not a rate. Write requests for a period, such as "10/s" or "600/min".'
        )
    return float(found[1]) / to_seconds(f"{found[2] or 1}{found[3]}")


@dataclass(frozen=True)
class PartnerConfig:
    name: str
    folder: Path
    url: Annotated[str | None, _base_url] = None
    concurrency: Annotated[int, whole(1, 10_000)] = 4
    rate: Annotated[float | None, _rate] = None  # requests a second
    timeout: Annotated[float, duration("1ms")] = 30.0
    give_up_after: Annotated[float, duration()] = 86_400.0
    key_lifetime: Annotated[float, duration("1ms")] = 86_400.0
    max_reply: Annotated[int, size] = 16_000_000
    headers: Annotated[tuple[HeaderSource, ...], _headers] = ()
