"""What the dashboard answers at each address."""

import asyncio
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta
from functools import partial
from time import thread_time
from typing import TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler

from lanes.config.file import Config
from lanes.db.errors import DATABASE_ERRORS, cause_of
from lanes.model.errors import LanesError
from lanes.model.redaction import redact
from lanes.model.window import Window
from lanes.operations.job_details import read_job
from lanes.operations.selection import Selection
from lanes.web import metrics
from lanes.web.authentication import Access
from lanes.web.cache import Cached, Shelf
from lanes.web.cached_reads import Readings
from lanes.web.pages import PAGE_POLICY, Pages
from lanes.web.queries import overview
from lanes.web.queries.night_record import NightRecord

T = TypeVar("T")

_HEADERS = {
    "Content-Security-Policy": PAGE_POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
    "Server": "lanes",
}
_DAY = timedelta(days=1)
_HEALTH_SECONDS = 5
_TRICKLE = 0.1


class Site:
    """`node` names the supervisor that it runs in, if any."""

    def __init__(self, config: Config, token: str | None, node: str | None) -> None:
        self.readings = Readings(config)
        self._window = config.window
        self._node = node
        self._access = Access(config.web, token)
        self._pages = Pages(config)
        self._nights = Shelf[date | None, str](
            lambda night: Cached(partial(self._draw_night, night), 0.5, may_lag=False)
        )
        # Drawing takes tens of milliseconds, for which a supervisor's loop must not stop.
        self._painter = ThreadPoolExecutor(1, "dashboard")
        self.app = web.Application(middlewares=[self._guard], client_max_size=8192)
        self.app.on_response_prepare.append(self._add_headers)
        self.app.add_routes(
            [
                web.get("/", self._night),
                web.get(r"/nights/{night:2[0-9]{3}-[0-9]{2}-[0-9]{2}}", self._night),
                web.get("/jobs", self._search),
                web.get(r"/jobs/{id:[0-9]{1,18}}", self._job),
                web.get("/metrics", self._metrics),
                web.get("/healthz", self._health),
            ]
        )

    async def close(self) -> None:
        self._nights.close()
        self._painter.shutdown(wait=False, cancel_futures=True)
        await self.readings.close()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not self._access.knows_host(request):
            text = "The dashboard does not answer to this name. Use its address, or add the name to [web] hosts.\n"
            return web.Response(status=421, text=text)
        # The form may be sent after another tab has signed in.
        signs_in = request.method == "POST" and self._access.needs_token
        if request.path != "/healthz" and (signs_in or not self._access.admits(request)):
            return await self._sign_in(request)
        try:
            return await handler(request)
        except web.HTTPNotFound as missing:
            what = "There is no such page." if request.match_info.http_exception else missing.text
            return await self._html("message", 404, title="Not found", text=what)
        except (LanesError, *DATABASE_ERRORS) as error:
            cause = redact(str(error)) if isinstance(error, LanesError) else f"{cause_of(error)}."
            return await self._html("message", 503, title="The database does not answer", text=cause)

    async def _add_headers(self, _: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS)

    async def _sign_in(self, request: web.Request) -> web.Response:
        """The form posts to the page that was asked for, so the token is never part of an address."""
        posted = request.method == "POST" and request.content_type == "application/x-www-form-urlencoded"
        try:
            given = str((await request.post()).get("token", "")) if posted else ""
        except (ValueError, LookupError):
            given = ""
        if self._access.is_token(given):
            response = web.Response(status=303, headers={"Location": "/" + request.raw_path.lstrip("/\\")})
            self._access.remember(request, response)
            return response
        response = await self._html("sign_in", 401, refused=posted, live=False)
        response.headers["WWW-Authenticate"] = "Bearer"
        return response

    async def _night(self, request: web.Request) -> web.Response:
        try:
            night = date.fromisoformat(request.match_info["night"]) if request.match_info else None
        except ValueError:
            raise web.HTTPNotFound(text="There is no such date.") from None
        return web.Response(text=await self._nights.get(night), content_type="text/html")

    async def _draw_night(self, night: date | None) -> tuple[str, float]:
        readings = self.readings
        pulse = await readings.pulse.get()
        tonight = self._window.night_of(pulse.now)
        other_night = tonight - _DAY if night in (None, tonight) else tonight
        status, record, other = await asyncio.gather(
            readings.status.get(), readings.night(night or tonight), readings.night(other_night)
        )
        if not pulse.nodes and any(r.night == tonight and r.ending.left for r in (record, other)):
            pulse = await readings.unattended(pulse)
        if night is None and _asks_what_happened(self._window, pulse.now, record, other):
            record, other = other, record
        worth_a_line = other.rows or (other.night == tonight and other.ending.left)
        return await self._paint(
            _timed, self._pages.night, record, pulse, status, other if worth_a_line else None
        )

    async def _search(self, request: web.Request) -> web.Response:
        query, state = request.query.get("key", "").strip(), request.query.get("state")
        if state in ("failed", "uncertain"):
            jobs = await self.readings.quick.call(overview.latest_ended, state)
            return await self._html("found", jobs=jobs, state=state)
        # No key holds what PostgreSQL cannot store.
        query = re.sub("[\0\ud800-\udfff]", "\ufffd", query)
        jobs = await self.readings.quick.call(overview.search, query) if query else []
        return await self._html("found", jobs=jobs, query=query, state=None)

    async def _job(self, request: web.Request) -> web.Response:
        job_id = int(request.match_info["id"])
        if job := await self.readings.quick.call(read_job, Selection(ids=[job_id])):
            return await self._html("job", job=job, explanation=await self.readings.explanation(job_id))
        raise web.HTTPNotFound(text=f"There is no job {job_id}.")

    async def _metrics(self, _: web.Request) -> web.Response:
        pulse, status = await asyncio.gather(self.readings.pulse.get(), self.readings.status.get())
        body = await self._paint(metrics.exposition, pulse, status, self._window)
        return web.Response(body=body, headers={"Content-Type": metrics.CONTENT_TYPE})

    async def _health(self, _: web.Request) -> web.Response:
        """It needs no token, so it names nothing."""
        try:
            pulse = await asyncio.wait_for(self.readings.pulse.get(), _HEALTH_SECONDS)
        except (LanesError, *DATABASE_ERRORS):
            return web.Response(status=503, text="The database does not answer.\n")
        if self._node and all(node.name != self._node for node in pulse.nodes):
            return web.Response(status=503, text="This node holds no lease.\n")
        if any(node.faults for node in pulse.nodes if node.name == self._node):
            return web.Response(status=503, text="A lane of this node has no workers.\n")
        return web.Response(text="ok\n")

    async def _html(self, page: str, status: int = 200, **values: object) -> web.Response:
        text = await self._paint(partial(self._pages.render, page, **values))
        return web.Response(text=text, status=status, content_type="text/html")

    async def _paint(self, draw: Callable[..., T], *values: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._painter, draw, *values)


def _asks_what_happened(window: Window, now: datetime, tonight: NightRecord, last: NightRecord) -> bool:
    """Whether the front page is for last night. A trickle of jobs in the morning does not displace it."""
    if window.is_open(now) or not last.rows:
        return False
    # Last night's late jobs are among today's attempts too.
    began = bool(tonight.rows) and (tonight.end > last.end or not last.ending.late)
    if window.declared and now - last.deadline < tonight.opens - now:
        return not began or tonight.attempts < _TRICKLE * last.attempts
    return not began and (last.ending.left > 0 or not tonight.ending.left)


def _timed(draw: Callable[..., T], *values: object) -> tuple[T, float]:
    began = thread_time()
    return draw(*values), thread_time() - began
