"""Durations, sizes and counts as people write and read them."""

import math
import re
from datetime import timedelta
from typing import TypeAlias

from lanes.model import limits

Duration: TypeAlias = float | str | timedelta

_SECONDS = {
    unit: seconds
    for units, seconds in (
        ("ms", 0.001),
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86_400),
    )
    for unit in units.split()
}
_BYTES = {"b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("b", 1000), ("ib", 1024))
}
_AMOUNT = r"(\d{1,20}(?:\.\d+)?)\s*([a-z]+)\s*"


def to_seconds(duration: Duration) -> float:
    """Takes seconds, a timedelta, or text such as "1h 30m"."""
    if isinstance(duration, timedelta):
        seconds = duration.total_seconds()
    elif isinstance(duration, int | float) and not isinstance(duration, bool):
        seconds = duration
    else:
        text = str(duration).strip().lower()
        parts = re.findall(_AMOUNT, text) if re.fullmatch(f"(?:{_AMOUNT})+", text) else []
        if not parts or any(unit not in _SECONDS for _, unit in parts):
            raise ValueError(
                f'{duration!r} is not a duration. Write a number and ms, s, m, h or d, such as "30s".'
            )
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in parts)
    if not 0 <= seconds <= limits.DURATION_SECONDS:
        raise ValueError(f"{duration!r} is not a duration between 0 and 100 years.")
    return float(seconds)


def to_bytes(size: int | str) -> int:
    """Takes bytes, or text such as "1.2GB" (10^9) or "512MiB" (2^20)."""
    if type(size) is int and size >= 0:
        return size
    found = re.fullmatch(_AMOUNT, str(size).strip().lower())
    if not found or found[2] not in _BYTES:
        raise ValueError(
            f'{size!r} is not a size. Write a number and kB, MB, GB, KiB, MiB or GiB, such as "1.2GB".'
        )
    return round(float(found[1]) * _BYTES[found[2]])


def format_seconds(seconds: float) -> str:
    if not math.isfinite(seconds):
        return "an unknown time"
    if seconds < 0.9995:
        return f"{seconds * 1000:.3g} ms" if seconds >= 1e-5 else "0 ms"
    if seconds < 99.5:
        return f"{seconds:.3g} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {rest} s" if rest else f"{minutes} min"
    hours, minutes = divmod(round(seconds / 60), 60)
    if hours < 48:
        return f"{hours} h {minutes} min" if minutes else f"{hours} h"
    return f"{hours / 24:.0f} days"


def format_bytes(size: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if abs(size) >= 0.9995 * scale:
            return f"{size / scale:.3g} {unit}"
    return f"{size:.0f} B"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
