from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from hypothesis import given
from hypothesis import strategies as st

from lanes.model.window import Window

BERLIN = ZoneInfo("Europe/Berlin")


def test_a_night_keeps_its_name_across_midnight_and_until_the_deadline():
    window = Window(time(23), time(7), BERLIN)
    moments = [(10, 12, 0), (10, 23, 30), (11, 0, 30), (11, 6, 59), (11, 7, 0)]
    nights = [window.night_of(datetime(2030, 1, *moment, tzinfo=BERLIN)).day for moment in moments]
    assert nights == [10, 10, 10, 10, 11]


def test_clock_changes_shorten_and_lengthen_the_night():
    window = Window(time(23), time(7), BERLIN)
    nights = [date(2030, 3, 29), date(2030, 3, 30), date(2030, 10, 26)]
    lengths = [window.deadline_of(night) - window.opening_of(night) for night in nights]
    assert lengths == [timedelta(hours=hours) for hours in (8, 7, 9)]


def test_lengths():
    ends = [(23, 7), (1, 5), (6, 6)]
    assert [Window(time(opens), time(deadline)).seconds / 3600 for opens, deadline in ends] == [8, 4, 24]


@given(
    st.sampled_from([time(0), time(2, 30), time(7), time(23)]),
    st.sampled_from([time(0), time(2, 30), time(7), time(23, 59)]),
    st.sampled_from([datetime(2030, 3, 30, tzinfo=UTC), datetime(2030, 10, 26, tzinfo=UTC)]),
    st.integers(0, 3 * 24 * 60),
)
def test_each_moment_lies_between_two_deadlines(opens, deadline, before_a_change, minutes):
    window, moment = Window(opens, deadline, BERLIN), before_a_change + timedelta(minutes=minutes)
    night = window.night_of(moment)
    assert window.deadline_of(night - timedelta(days=1)) <= moment < window.deadline_of(night)
