"""Errors that lanes raises, and the two that a task raises to steer its job."""

import difflib
from collections.abc import Iterable
from datetime import datetime, time

from lanes.model.units import Duration, to_seconds


class LanesError(Exception):
    """Bad usage, config or input. The message names the cause and the mend."""


class ConfigError(LanesError):
    """The config, or a task's definition, is wrong."""


class InvalidJob(LanesError, ValueError):
    """A job's arguments, key or options are wrong."""


class InvalidResult(LanesError, ValueError):
    """A task returned something that cannot be stored."""


class DatabaseUnavailable(LanesError):
    """The database cannot be reached, or cannot serve as a queue."""


class SchemaMismatch(LanesError):
    """The database's `lanes` schema is missing, older or newer than this package."""


class Fail(Exception):
    """Raised by a task to fail its job with no retry."""


class Snooze(Exception):
    """Raised by a task to run again after `delay`, without spending an attempt.

    At `give_up_at`, a time of day within the job's night or a moment, it runs once more, and fails if it snoozes.
    """

    give_up_at: time | datetime | None = None

    def __init__(self, delay: Duration, give_up_at: str | time | datetime | None = None) -> None:
        from lanes.model.window import night_time  # which imports this module

        super().__init__(delay)
        self.seconds = to_seconds(delay)
        try:
            self.give_up_at = None if give_up_at is None else night_time(give_up_at)
        except ValueError as error:
            raise InvalidResult(f"Snooze: give_up_at: {error}") from None


def suggest(word: str, known: Iterable[str]) -> str:
    """The sentence that ends a message about an unknown name."""
    names = sorted(known)
    if close := difflib.get_close_matches(word.lower(), names, n=1):
        return f"Did you mean {close[0]}?"
    return f"Known: {', '.join(names)}." if names else "There are none."
