"""Numbers as people write them."""

import re
from decimal import Decimal

PLAIN_INTEGER = re.compile(r"-?[0-9]{1,30}")

_SPACES = " \u00a0\u202f\u2009'\u2019"
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_MARKS = {"point": (".", ","), "comma": (",", ".")}


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{other}{_SPACES}])(?:\d{{2}}(?P=gap))*\d{{3}}(?:(?P=gap)\d{{3}})*"
    return re.compile(
        rf"(?P<whole>\d*|{grouped})(?:[{mark}](?P<fraction>\d*))?(?P<power>[eE][-+]?\d{{1,3}})?", re.ASCII
    )


_PATTERNS = {name: _pattern(*marks) for name, marks in _MARKS.items()}


def number_readings(text: str) -> dict[str, Decimal]:
    """What the text means under each decimal mark that it can be read with."""
    if len(text) > 400:
        return {}
    sign, text = "", text.translate(_FULL_WIDTH)
    if text[0] in "+-\u2212":
        sign, text = "" if text[0] == "+" else "-", text[1:]
    elif text[-1] == "-":
        sign, text = "-", text[:-1]
    elif text[0] == "(" and text[-1] == ")":
        sign, text = "-", text[1:-1]
    readings = {}
    for name, pattern in _PATTERNS.items():
        if (found := pattern.fullmatch(text)) and (found["whole"] or found["fraction"]):
            whole = found["whole"].replace(found["gap"], "") if found["gap"] else found["whole"]
            readings[name] = Decimal(f"{sign}{whole}.{found['fraction'] or ''}{found['power'] or ''}")
    return readings
