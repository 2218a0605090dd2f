"""The sentence at the top of the page."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta, tzinfo
from typing import Literal

from lanes.model.units import counted, format_seconds
from lanes.planning.queries.forecasts import StoredForecast
from lanes.web.axis import Axis
from lanes.web.queries.night_record import NightRecord
from lanes.web.queries.overview import Pulse

Tone = Literal["good", "warn", "bad", "plain"]

_WORDS: dict[str, tuple[Tone, str]] = {
    "fits": ("good", "On time"),
    "tight": ("warn", "Tight"),
    "misses": ("bad", "Will miss the deadline"),
}
# As a share of the window. It is several times the longest pause between forecasts.
_FORECAST_LIFE = 1 / 16
_LEAST_FORECAST_LIFE = timedelta(minutes=3)


@dataclass
class Verdict:
    tone: Tone
    word: str
    headline: str
    details: list[str] = field(default_factory=list)
    # The bar beneath it: how far the work has come, the forecast of its end, and afterwards the first forecast.
    axis: Axis | None = None
    reached: datetime | None = None
    forecast: StoredForecast | None = None
    foretold: datetime | None = None


def first_forecast(record: NightRecord) -> StoredForecast | None:
    """The last that was made before the work began, or else the first after it that could tell."""
    telling = [made for made in record.forecasts if made.lanes and made.verdict != "unknown"]
    before = [made for made in telling if made.made_at <= record.start <= made.finish_at]
    return before[-1] if before else next((made for made in telling if made.made_at >= record.start), None)


def standing_forecast(record: NightRecord, pulse: Pulse | None) -> StoredForecast | None:
    """The latest, unless its node has gone or has long failed to renew it."""
    if pulse:
        made, now = pulse.forecast, pulse.now
    else:
        made, now = record.forecasts[-1] if record.forecasts and record.attended else None, record.read_at
    lifetime = max((record.deadline - record.opens) * _FORECAST_LIFE, _LEAST_FORECAST_LIFE)
    return made if made and now - made.made_at <= lifetime else None


def judge(record: NightRecord, pulse: Pulse | None, zone: tzinfo) -> Verdict:
    """`pulse` is newer than the record, and is given for tonight's page alone."""
    forecast = standing_forecast(record, pulse)
    if record.is_past or not (
        record.ending.left or (forecast and forecast.made_at > record.read_at and forecast.lanes)
    ):
        return _looking_back(record, zone)
    now = pulse.now if pulse else record.read_at
    start = record.start if record.rows else max(now, record.opens)
    axis = Axis(start, record.deadline, zone)
    waiting = f"{counted(record.ending.left, 'job')} to go before the {axis.clock(record.deadline)} deadline."
    if forecast and forecast.is_empty and forecast.made_at > record.read_at:
        return Verdict("plain", "The queue has run empty", "The figures below have yet to catch up.")
    if not (pulse.nodes if pulse else record.attended):
        details = ["Start one with: lanes run"]
        if forecast and forecast.lanes and forecast.verdict != "unknown":
            details.append(
                f"With one on this machine from {axis.clock(forecast.starts_at)}, the night ends about "
                f"{axis.clock(forecast.finish_at)}, {_margin(forecast.finish_at, record, axis)}. "
                f"Decided by {forecast.cause}."
            )
        details += forecast.warnings if forecast else []
        return Verdict("bad" if now >= record.opens else "warn", "No node is running", waiting, details)
    if not forecast and record.forecasts and not record.forecasts[-1].is_empty:
        details = ["The last one is out of date, and the node's log may say why. For a new one: lanes plan"]
        return Verdict("warn", "No recent forecast", waiting, [*details, *_failed_so_far(record)])
    if not forecast or forecast.is_empty:
        return Verdict("plain", "No forecast yet", waiting, _failed_so_far(record))
    if forecast.verdict == "unknown":
        return Verdict("plain", "Cannot tell yet", waiting, [*forecast.warnings, *_failed_so_far(record)])
    return _looking_ahead(record, forecast, axis, now)


def _looking_ahead(record: NightRecord, forecast: StoredForecast, axis: Axis, now: datetime) -> Verdict:
    tone, word = _WORDS[forecast.verdict]
    headline = f"Ends about {axis.clock(forecast.finish_at)}, {_margin(forecast.finish_at, record, axis)}."
    ending = record.ending
    failed = f", {ending.failed:,} failed" * bool(ending.failed)
    count = f"{counted(ending.done, 'job')} done{failed}, {ending.left:,} to go."
    if forecast.verdict == "misses" and forecast.finish_at <= record.deadline:
        return Verdict(
            tone, word, f"Some jobs cannot start: {forecast.cause}.", [count, *forecast.warnings[1:]]
        )
    worst = f"At worst it ends at {axis.clock(forecast.finish_p95_at)}."
    details = [f"Decided by {forecast.cause}.", f"{worst} {count}", *forecast.warnings]
    bar = _bar(axis, forecast.finish_p95_at)
    return Verdict(tone, word, headline, details, bar, min(now, forecast.finish_at), forecast)


def _looking_back(record: NightRecord, zone: tzinfo) -> Verdict:
    ending, axis = record.ending, Axis(record.start, record.deadline, zone)
    cancelled = f", {record.cancelled:,} cancelled" * bool(record.cancelled)
    details = [f"{counted(ending.done, 'job')} done, {ending.failed:,} failed{cancelled}."]
    if ending.deferred:
        details.append(f"{counted(ending.deferred, 'job')} deferred to the next night.")
    forecast = first_forecast(record)
    if record.is_past and ending.late:
        last = (
            f"{ending.left:,} still unfinished."
            if ending.left
            else f"The last ended at {axis.clock(record.end)}."
        )
        headline = f"{counted(ending.late, 'job')} unfinished at {axis.clock(record.deadline)}. {last}"
        details[0] = f"By the deadline: {details[0]}"
        verdict, ended = Verdict("bad", "Missed the deadline", headline, details), record.end
    elif ending.last_ended_at:
        ended = ending.last_ended_at
        tone: Tone = "warn" if ending.failed else "good"
        word = "Finished" + f", {ending.failed:,} failed" * bool(ending.failed) + cancelled
        verdict = Verdict(
            tone, word, f"Ended at {axis.clock(ended)}, {_margin(ended, record, axis)}.", details
        )
    elif record.cancelled:
        return Verdict("plain", "Cancelled", details[0])
    elif record.rows:
        return Verdict(
            "plain", "Nothing was due", "The work below, such as a backfill, has no deadline tonight."
        )
    elif record.is_past:
        return Verdict("plain", "Nothing ran", "No job of this night is on record.")
    else:
        return Verdict("plain", "Nothing to do", "No job is due before the deadline.")
    if forecast and not ending.left:
        off = (ended - forecast.finish_at).total_seconds()
        details.append(
            f"It ended {_about(abs(off))} {'later' if off > 0 else 'sooner'} than forecast. "
            f"At {axis.clock(forecast.made_at)} the forecast said {axis.clock(forecast.finish_at)}, or "
            f"{axis.clock(forecast.finish_p95_at)} at worst, decided by {forecast.cause}."
        )
        verdict.foretold = forecast.finish_at
    verdict.axis, verdict.reached = _bar(axis, max(ended, verdict.foretold or ended)), ended
    return verdict


def _bar(to_deadline: Axis, last: datetime) -> Axis:
    """Reaches past the deadline if the work does, but not so far as to lose sight of it."""
    farthest = to_deadline.end + (to_deadline.end - to_deadline.start)
    return Axis(to_deadline.start, max(to_deadline.end, min(last, farthest)), to_deadline.zone)


def _failed_so_far(record: NightRecord) -> list[str]:
    return [f"{counted(record.ending.failed, 'job')} failed so far."] if record.ending.failed else []


def _margin(moment: datetime, record: NightRecord, axis: Axis) -> str:
    slack = (record.deadline - moment).total_seconds()
    side = "before" if slack >= 0 else "after"
    return f"{_about(abs(slack))} {side} the {axis.clock(record.deadline)} deadline"


def _about(seconds: float) -> str:
    return format_seconds(60 * round(seconds / 60) if seconds > 300 else round(seconds) or seconds)
