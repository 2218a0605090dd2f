import math
from datetime import timedelta

import pytest

from lanes.model.units import format_bytes, format_seconds, to_bytes, to_seconds


def test_durations():
    known = {"250ms": 0.25, "1h 30m": 5400, " 2 Days ": 172_800, "1.5min": 90, 3: 3, timedelta(hours=1): 3600}
    assert {given: to_seconds(given) for given in known} == known


@pytest.mark.parametrize("bad", ["30", "", "1,5h", "-1s", "1 month", "9" * 400 + "s", -1, math.nan, True])
def test_what_is_not_a_duration(bad):
    with pytest.raises(ValueError, match="not a duration"):
        to_seconds(bad)


def test_sizes_are_decimal_unless_they_say_otherwise():
    known = {"1.2GB": 1_200_000_000, "512 MiB": 2**29, "3kb": 3000, 7: 7}
    assert {given: to_bytes(given) for given in known} == known


@pytest.mark.parametrize("bad", ["1200", "1,2GB", "2G", "9" * 400 + "GB", -1, True])
def test_what_is_not_a_size(bad):
    with pytest.raises(ValueError, match="not a size"):
        to_bytes(bad)


def test_rounding_carries_into_the_next_unit():
    spelt = [format_seconds(seconds) for seconds in (0.0123, 0.9999, 119.7, 3599.9, 12_129, math.inf)]
    assert spelt == ["12.3 ms", "1 s", "2 min", "1 h", "3 h 22 min", "an unknown time"]
    assert [format_bytes(size) for size in (999, 999_900, 1.2e9)] == ["999 B", "1 MB", "1.2 GB"]
