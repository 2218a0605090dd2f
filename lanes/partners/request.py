"""Turns a task's arguments into a request that stays on the partner's origin."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import quote, unquote, urlencode, urlsplit

import msgspec

from lanes.config.partners import CONTROL_CHARACTER, HTTP_TOKEN, check_header
from lanes.model.errors import suggest
from lanes.model.partner import Fields, RequestOptions

KEY_HEADER = "idempotency-key"
_URL_SIGNS = "/?:@!$&'()*+,;=%"


@dataclass(frozen=True, repr=False)
class Request:
    method: str
    origin: str
    target: str  # the encoded path and query
    headers: dict[str, str]  # by lower-case name
    body: bytes

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    def __str__(self) -> str:
        return f"{self.method} {self.path}"


def build_request(
    base_url: str, base_headers: Mapping[str, str], method: str, path: str, options: RequestOptions
) -> Request:
    """Raises ValueError or TypeError, with a message that repeats no value."""
    for name in options.keys() - RequestOptions.__optional_keys__:
        raise TypeError(f"there is no option {name!r}. {suggest(name, RequestOptions.__optional_keys__)}")
    if not HTTP_TOKEN.fullmatch(method):
        raise ValueError("the method must be one word, such as POST.")
    if options.get("call") is True:  # type: ignore[comparison-overlap]
        raise TypeError("call= takes a name, or False for a request that only reads.")
    body, content_type = _body(options)
    headers = {"content-type": content_type} if content_type else {}
    for name, value in (*base_headers.items(), *(options.get("headers") or {}).items()):
        check_header(name, value)
        headers[name.lower()] = value
    target = _target(base_url, path)
    if query := _encode(options.get("params") or ()):
        target += ("&" if "?" in target else "?") + query
    base = urlsplit(base_url)
    return Request(method.upper(), f"{base.scheme}://{base.netloc}", target, headers, body)


def _target(base_url: str, path: str) -> str:
    if CONTROL_CHARACTER.search(path):
        raise ValueError("the path holds a control character. Quote its parts with urllib.parse.quote.")
    if address := re.match(r"([a-zA-Z][a-zA-Z0-9+.-]*:)?//[^/?]*", path):
        if _origin(address[0]) != _origin(base_url):
            raise ValueError("the address is not on the partner's origin. Give a path, such as /invoices.")
        path = path[address.end() :]
    else:
        path = urlsplit(base_url).path + ("" if path[:1] in ("", "/", "?") else "/") + path
    if {".", ".."} & set(re.split(r"[/\\]", unquote(path.partition("?")[0]))):
        raise ValueError("the path holds a . or .. segment. Write the path in full.")
    path = re.sub("%(?![0-9a-fA-F]{2})", "%25", path)
    return quote(path if path.startswith("/") else f"/{path}", safe=_URL_SIGNS)


def _origin(url: str) -> tuple[str, str | None, int, str | None] | None:
    try:
        parts = urlsplit(url)
        port = parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        return None
    return parts.scheme, parts.hostname, port, parts.username


def _body(options: RequestOptions) -> tuple[bytes, str | None]:
    value, data = options.get("json"), options.get("data")
    if value is not None and data is not None:
        raise ValueError("give json= or data=, not both.")
    if value is not None:
        return json.dumps(value, allow_nan=False, default=msgspec.to_builtins).encode(), "application/json"
    if data is None:
        return b"", None
    if isinstance(data, bytes):
        return data, "application/octet-stream"
    if isinstance(data, str):
        return data.encode(), "text/plain; charset=utf-8"
    return _encode(data).encode(), "application/x-www-form-urlencoded"


def _encode(fields: Fields) -> str:
    if not isinstance(fields, Mapping | list | tuple):
        raise TypeError("params= and a form in data= take a dict or a list of pairs.")
    pairs = [
        (name, str(item).lower() if isinstance(item, bool) else item)
        for name, value in (fields.items() if isinstance(fields, Mapping) else fields)
        for item in (value if isinstance(value, list | tuple) else [value])
        if item is not None
    ]
    return urlencode(pairs, quote_via=quote)
