"""Who may look: the Host header, and the token."""

import hmac
import os
import re
from ipaddress import ip_address

from aiohttp import web

from lanes.config.web import WebConfig

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+?)\.?)(?::[0-9]{1,5})?", re.ASCII)
_COOKIE_SECONDS = 30 * 86_400


class Access:
    def __init__(self, config: WebConfig, token: str | None) -> None:
        self._token = token
        self.needs_token = token is not None
        self._names = {"localhost", *config.hosts, *([os.uname().nodename.lower()] if token else [])}
        # The browser keeps this, not the token. Cookies ignore ports, so two dashboards need two names.
        self._pass = hmac.new((token or "").encode(), b"lanes dashboard", "sha256").hexdigest()
        self._cookie = f"lanes-{config.served_at.port}"

    def knows_host(self, request: web.Request) -> bool:
        """Another site can point its own name at this address, and would then be allowed to read the page."""
        if not (found := _HOST.fullmatch(request.headers.get("Host", "").lower())):
            return False
        try:
            return ip_address(found[1] or found[2]).is_loopback or self.needs_token
        except ValueError:
            return found[2] in self._names

    def admits(self, request: web.Request) -> bool:
        if not self.needs_token or _same(request.cookies.get(self._cookie, ""), self._pass):
            return True
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self.is_token(given)

    def is_token(self, given: str) -> bool:
        return self._token is not None and _same(given.strip(), self._token)

    def remember(self, request: web.Request, response: web.StreamResponse) -> None:
        secure = request.headers.get("X-Forwarded-Proto") == "https"
        response.set_cookie(
            self._cookie, self._pass, max_age=_COOKIE_SECONDS, httponly=True, samesite="Lax", secure=secure
        )


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
