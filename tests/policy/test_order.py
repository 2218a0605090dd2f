from lanes.policy.estimates import UNKNOWN
from lanes.policy.order import MOST_AHEAD, Head, Load, Stream, choose, cost_ahead, order_key

A, B = Stream("a", False), Stream("b", False)


def heads(stream, *estimates, jobs=1):
    return [
        Head(order_key(0, seconds, None, 1), stream, jobs, cost_ahead(seconds, False))
        for seconds in estimates
    ]


def test_rank_then_estimate_then_size_then_age():
    in_order = [
        (-1, 1, 1, 9),
        (0, UNKNOWN, 50, 8),
        (0, UNKNOWN, 5, 7),
        (0, 60, 1, 6),
        (0, 2, 9, 4),
        (0, 2, 9, 5),
    ]
    assert sorted(set(in_order), key=lambda job: order_key(*job)) == in_order


def test_a_lane_takes_the_longest_of_all_its_tasks():
    assert choose([heads(A, 90, 5, 4), heads(B, 60, 50)], Load(), 3, {}) == {A: 1, B: 2}


def test_a_long_job_is_never_claimed_ahead_nor_overtaken():
    assert choose([heads(A, 90)], Load(long=2), 2, {}) == {}
    assert choose([heads(A, 90), heads(B, 0.001, jobs=99)], Load(tiny=2, tiny_seconds=0.002), 2, {}) == {}


def test_tiny_jobs_are_claimed_by_time_up_to_a_count():
    assert choose([heads(A, 1 / 128, jobs=10**6)], Load(), 2, {}) == {A: 51}
    assert choose([heads(A, 0, jobs=10**6)], Load(), 2, {}) == {A: MOST_AHEAD}


def test_a_capped_task_leaves_its_places_to_others():
    assert choose([heads(A, 90, jobs=9), heads(B, 5, jobs=9)], Load(), 4, {"a": 1}) == {A: 1, B: 3}


def test_nothing_overtakes_the_unread_part_of_a_stream():
    assert choose([heads(A, 90), heads(B, 5)], Load(), 2, {}, cut_short=[A]) == {A: 1}
