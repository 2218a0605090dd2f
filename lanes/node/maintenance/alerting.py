"""Raises alerts in the log, and hands them to the webhook."""

import asyncio
import html
import logging
from datetime import date, datetime, timedelta

from lanes.config.file import Config
from lanes.db.link import Link
from lanes.db.transactions import one_moment
from lanes.db.types import Connection
from lanes.execution.duties import surviving
from lanes.host.flag import Flag
from lanes.model.redaction import redact
from lanes.model.units import counted, format_seconds
from lanes.planning.alerts import next_alert
from lanes.planning.forecast_text import clock
from lanes.planning.plan_child import Answer
from lanes.planning.queries import alerts
from lanes.queue import blocked
from lanes.queue.waits import read_waits

log = logging.getLogger("lanes.alert")

_LEVELS = {"danger": logging.WARNING, "missed": logging.ERROR}
_RESEND_SECONDS = 5.0


class Alerter:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._url = config.alerts.webhook_url(config.folder)
        self._raised = Flag()
        self._closed: date | None = None

    async def judge(self, connection: Connection, answer: Answer) -> None:
        plan = answer.plan
        raised = [alert.kind for alert in await alerts.of_night(connection, plan.night)]
        if alert := next_alert(plan, raised, self._config.window.timezone, answer.blocked):
            await self._raise(connection, plan.night, *alert)

    async def close_last_night(self, connection: Connection, now: datetime) -> None:
        window = self._config.window
        night = window.night_of(now) - timedelta(days=1)
        if night == self._closed:
            return
        if not any(alert.kind == "summary" for alert in await alerts.of_night(connection, night)):
            deadline = window.deadline_of(night)
            end = await alerts.night_end(
                connection, night, window.deadline_of(night - timedelta(days=1)), deadline
            )
            if end.late:
                text = (
                    f"The {clock(deadline, deadline, window.timezone)} deadline was missed: "
                    f"{counted(end.late, 'job')} had not ended."
                )
                async with one_moment(connection):
                    causes = await blocked.causes(connection, await read_waits(connection))
                text += "".join(f" {cause.effect} {cause.mend}" for cause in causes[:1])
                await self._raise(connection, night, "missed", 1, text)
            if end.done or end.failed or end.late or end.deferred:
                await self._raise(connection, night, "summary", 1, self._summary(night, end, deadline))
        self._closed = night

    async def keep_sending(self, link: Link) -> None:
        timeout = self._config.alerts.timeout
        while self._url:
            with surviving(log, "Sending alerts"):
                while alert := await link.retry(alerts.take_owed, timeout):
                    if failure := await _post(self._url, alert, timeout):
                        log.warning("The webhook did not take the %s alert: %s.", alert.kind, failure)
                    else:
                        await link.retry(alerts.mark_sent, alert)
            await self._raised.wait(min(_RESEND_SECONDS, timeout))

    def _summary(self, night: date, end: alerts.NightEnd, deadline: datetime) -> str:
        counts = {"failed": end.failed, "late": end.late, "deferred": end.deferred}
        parts = [f"{end.done:,} done", *(f"{count:,} {word}" for word, count in counts.items() if count)]
        text = f"The night of {night} is over: {', '.join(parts)}."
        if end.last_ended_at and not end.late:
            spare = format_seconds((deadline - end.last_ended_at).total_seconds())
            ended = clock(end.last_ended_at, deadline, self._config.window.timezone)
            text += f" The last job ended at {ended}, with {spare} to spare."
        return text

    async def _raise(self, connection: Connection, night: date, kind: str, episode: int, text: str) -> None:
        if await alerts.add(connection, night, kind, episode, redact(text), send=self._url is not None):
            log.log(_LEVELS.get(kind, logging.INFO), "%s", text)
            self._raised.set()


async def _post(url: str, alert: alerts.Alert, timeout: float) -> str | None:
    """Returns what went wrong, in words that hold no part of the address."""
    import aiohttp

    # Chat services read <...> in `text` as markup, and a task's name comes from whoever enqueued it.
    body = {"kind": alert.kind, "night": str(alert.night), "at": alert.raised_at.isoformat()}
    body["text"] = html.escape(alert.text, quote=False)
    headers = {"Idempotency-Key": f"lanes-{alert.kind}-{alert.raised_at.timestamp():.6f}"}
    try:
        async with (
            asyncio.timeout(timeout),
            aiohttp.ClientSession() as session,
            session.post(url, json=body, headers=headers, allow_redirects=False) as reply,
        ):
            return None if 200 <= reply.status < 300 else f"status {reply.status}"
    except TimeoutError:
        return f"no reply in {format_seconds(timeout)}"
    except (aiohttp.ClientError, OSError, ValueError) as error:
        return type(error).__name__
