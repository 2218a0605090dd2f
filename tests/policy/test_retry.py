import pytest

from lanes.model.outcome import CallReport, Outcome
from lanes.model.task import Backoff, Rules
from lanes.policy.retry import NextState, backoff_seconds, next_state

PLAIN, ONCE = Rules(timeout=60, attempts=3), Rules(timeout=60, at_most_once=True)


def test_the_back_off_grows_to_its_cap_and_stays_there():
    waits = [backoff_seconds(Backoff(), failures, 0) for failures in (1, 2, 3, 5, 6, 1000, 10**9)]
    assert waits == pytest.approx([5, 20, 80, 1280, 1800, 1800, 1800])
    assert backoff_seconds(Backoff(), 1000, 1) == 1350
    assert backoff_seconds(Backoff(first=0), 1000, 0.5) == 0


@pytest.mark.parametrize(
    ("outcome", "rules", "failures", "verdict"),
    [
        (Outcome("done"), PLAIN, 2, NextState("done")),
        (Outcome("error"), PLAIN, 0, NextState("waiting", True, 5)),
        (Outcome("error", delay=90), PLAIN, 0, NextState("waiting", True, 90)),
        (Outcome("timeout"), PLAIN, 2, NextState("failed", True)),
        (Outcome("fail", permanent=True), PLAIN, 0, NextState("failed", True)),
        (Outcome("snooze", delay=7), PLAIN, 2, NextState("waiting", False, 7)),
        (Outcome("held", delay=7), PLAIN, 2, NextState("waiting", False, 7)),
        (Outcome("interrupted"), PLAIN, 2, NextState("waiting")),
        (Outcome("error"), ONCE, 0, NextState("failed", True)),
        (Outcome("error", reply_lost=True), ONCE, 0, NextState("uncertain", True)),
        (Outcome("timeout", calls=CallReport("in doubt", "")), PLAIN, 1, NextState("waiting", True, 20)),
        (Outcome("timeout", calls=CallReport("in doubt", "")), PLAIN, 2, NextState("uncertain", True)),
        (Outcome("interrupted", calls=CallReport("halted", "")), PLAIN, 0, NextState("uncertain", True)),
        (Outcome("interrupted", calls=CallReport("unsent", "")), ONCE, 0, NextState("failed", True)),
        (Outcome("interrupted"), ONCE, 0, NextState("uncertain", True)),
    ],
)
def test_verdicts(outcome, rules, failures, verdict):
    assert next_state(outcome, rules, failures, began=True, chance=0) == verdict


def test_an_at_most_once_job_that_never_began_goes_back():
    assert next_state(Outcome("interrupted"), ONCE, 0, began=False, chance=0) == NextState("waiting")
