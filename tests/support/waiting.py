"""Waiting on a condition."""

import time


def wait_for(condition, seconds=40, describe=lambda: ""):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Still false after {seconds} s. {describe()}"
        time.sleep(0.02)
    return value
