"""The demo's CPU work: writing out a document and adding it up."""

import hashlib
import random
import re
from collections import Counter
from time import perf_counter

_LINES_A_PAGE = 20
_GOODS = ("bolts", "cable", "diesel", "freight", "glass", "labour", "paint", "timber")
_LINE = re.compile(r"(\d+) x (\w+) at (\d+)\.(\d\d)")


def add_up(doc: int, pages: int) -> tuple[int, str]:
    """The document's total in cents, and a checksum of its text."""
    chance, checksum = random.Random(doc), hashlib.sha256()
    cents: Counter[str] = Counter()
    for _ in range(pages):
        page = "\n".join(_line(chance) for _ in range(_LINES_A_PAGE))
        checksum.update(page.encode())
        for count, goods, whole, fraction in _LINE.findall(page):
            cents[goods] += int(count) * int(whole + fraction)
    return cents.total(), checksum.hexdigest()


def pages_a_second(seconds: float) -> float:
    """Measures this machine for about `seconds`, by the wall clock, so that its other load counts."""
    started, pages = perf_counter(), 0
    while (elapsed := perf_counter() - started) < seconds:
        add_up(pages, 50)
        pages += 50
    return pages / elapsed


def _line(chance: random.Random) -> str:
    return f"{chance.randint(1, 99)} x {chance.choice(_GOODS)} at {chance.uniform(1, 500):.2f}"
