"""Dates and times as people write them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta

_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d|\d{8}(?:T|$)")
_CLOCK = re.compile(
    r"(?:^|[\sT,]+)(\d{1,2})(:\d\d(?::\d\d(?:[.,]\d+)?)?)\s*([ap]\.?m\.?)?\s*(z|utc|gmt|[-+]\d\d(?::?\d\d)?)?$",
    re.IGNORECASE,
)
_NUMERIC = re.compile(r"(\d{1,4})([-/.]) ?(\d{1,2})\2 ?(\d{1,4})\.?")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+")


def moment_readings(text: str) -> dict[str, datetime]:
    """What the text means under each order of day, month and year. The order '' is beyond doubt."""
    if len(text) > 80:
        return {}
    if _ISO.match(text):
        with suppress(ValueError):
            return {"": datetime.fromisoformat(text)}
    clock = time()
    if found := _CLOCK.search(text):
        try:
            clock, text = read_clock(found[0]), text[: found.start()]
        except ValueError:
            return {}
    readings = {}
    for order, (year, month, day) in _splits(text.lower()):
        if len(year) in (2, 4) and len(day) <= 2:
            century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
            with suppress(ValueError):
                readings[order] = datetime.combine(date(century + int(year), int(month), int(day)), clock)
    return readings


def read_clock(text: str) -> time:
    found = _CLOCK.fullmatch(text)
    if not found or (found[3] and not 1 <= int(found[1]) <= 12):
        raise ValueError("is not a time of day. Write it as 23:30")
    hour = int(found[1]) % 12 + 12 * (found[3][0] in "pP") if found[3] else int(found[1])
    zone = "Z" if found[4] and found[4].isalpha() else found[4] or ""
    return time.fromisoformat(f"{hour:02}{found[2]}{zone}")


def _splits(text: str) -> Iterator[tuple[str, tuple[str, str, str]]]:
    if found := _NUMERIC.fullmatch(text):
        first, _, second, third = found.groups()
        if len(first) == 4:
            yield "", (first, second, third)
            return
        yield "dmy", (third, second, first)
        yield "mdy", (third, first, second)
        yield "ymd", (first, second, third)
        return
    words = re.findall(r"[^\W\d]+|\d+", re.sub(r"(?<=\d)(?:st|nd|rd|th)\b( of)?", "", _WEEKDAY.sub("", text)))
    numbers = [word for word in words if word.isdecimal()]
    months = [
        n for word in words if len(word) > 2 for n, name in enumerate(_MONTHS, 1) if name.startswith(word)
    ]
    if len(words) == 3 and len(numbers) == 2 and len(months) == 1:
        day, year = reversed(numbers) if len(numbers[0]) == 4 else numbers
        yield "", (year, str(months[0]), day)


def date_range(first: date, last: date, every: str) -> Iterator[date]:
    """Both ends count. A month that lacks the first date's day gives its last."""
    if every != "month":
        yield from map(
            date.fromordinal, range(first.toordinal(), last.toordinal() + 1, 7 if every == "week" else 1)
        )
        return
    for months in range(first.year * 12 + first.month - 1, last.year * 12 + last.month):
        day = date(months // 12, months % 12 + 1, 1) + timedelta(first.day - 1)
        if day.day != first.day:
            day -= timedelta(day.day)
        if day <= last:
            yield day
