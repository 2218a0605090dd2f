"""The dashboard's two read-only sessions, and what it keeps of their answers."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import asdict, fields, replace
from datetime import date
from functools import partial
from time import monotonic
from typing import TypeVar

from lanes.config.file import Config
from lanes.db.link import Database, Link
from lanes.db.types import DirectConnection
from lanes.model.errors import LanesError
from lanes.operations.explanation import Explanation, explain, needs_a_scan
from lanes.operations.status import read_status
from lanes.planning.live_plan import current_plan
from lanes.planning.queries.forecasts import StoredForecast
from lanes.queue import nodes
from lanes.web.cache import Cached, Shelf
from lanes.web.queries import night_record, overview
from lanes.web.queries.night_record import NightRecord
from lanes.web.queries.overview import Pulse

T = TypeVar("T")

log = logging.getLogger("lanes.web")


class Readings:
    def __init__(self, config: Config) -> None:
        self.database = Database(config)
        self._config, self._window = config, config.window
        # A scan of the whole night must not hold up a job's page or the health check.
        self.quick = self.database.link("dashboard", partial(overview.make_read_only, timeout_seconds=5))
        self._scans = self.database.link(
            "dashboard scans", partial(overview.make_read_only, timeout_seconds=120)
        )
        self.pulse = Cached(self._read_pulse, 1, may_lag=False)
        self.status = _cached(self._scans, read_status, 1)
        self._own_forecast = _cached(self._scans, self._forecast, 30)
        self._nights = Shelf(self._night_reading)
        self._explanations = Shelf[int, Explanation](
            lambda job_id: _cached(self._scans, partial(explain, job_id=job_id), 0)
        )

    async def explanation(self, job_id: int) -> Explanation:
        if await self.quick.call(needs_a_scan, job_id):
            return await self._explanations.get(job_id)
        return await self.quick.call(explain, job_id)

    async def night(self, night: date) -> NightRecord:
        """What was read before the deadline, or before the last node left, would now raise a false alarm."""
        pulse = await self.pulse.get()
        is_past = pulse.now >= self._window.deadline_of(night)
        return await self._nights.get((night, is_past, None if is_past else pulse.deserted_by))

    async def unattended(self, pulse: Pulse) -> Pulse:
        """With no node, the stored forecast is out of date. This has a new one, or none if that cannot be made."""
        return replace(pulse, forecast=await self._own_forecast.get())

    async def _read_pulse(self) -> tuple[Pulse, float]:
        """It never rests longer for having been slow, since the health check depends on it."""
        return await self.quick.call(overview.read_pulse, self._window), 0

    def _night_reading(self, which: tuple[date, bool, int | None]) -> Cached[NightRecord]:
        night, is_past, _ = which
        read = partial(night_record.read_night, window=self._window, night=night)
        return _cached(self._scans, read, 5 if is_past else 1)

    async def _forecast(self, connection: DirectConnection) -> StoredForecast | None:
        try:
            plan = asdict(await current_plan(connection, self._config))
        except (LanesError, TimeoutError) as error:
            log.warning("No node is running, and the dashboard cannot forecast by itself. %s", error)
            return None
        plan["made_at"] = await nodes.clock(connection)
        return StoredForecast(**{field.name: plan[field.name] for field in fields(StoredForecast)})

    async def close(self) -> None:
        self.pulse.close()
        self.status.close()
        self._own_forecast.close()
        self._nights.close()
        self._explanations.close()
        await self.database.close()


def _cached(link: Link, read: Callable[[DirectConnection], Awaitable[T]], least_seconds: float) -> Cached[T]:
    async def timed(connection: DirectConnection) -> tuple[T, float]:
        began = monotonic()
        return await read(connection), monotonic() - began

    return Cached(partial(link.call, timed), least_seconds)
