"""Turns whatever a task raised into an outcome that can be stored."""

import traceback
from datetime import datetime
from pathlib import Path

from lanes.model import limits
from lanes.model.errors import Fail, InvalidJob, InvalidResult, Snooze
from lanes.model.outcome import Outcome
from lanes.model.partner import PartnerError
from lanes.model.redaction import redact

_OWN_FRAMES = str(Path(__file__).parent)


class Unfit(Exception):
    """The stored arguments do not fit the task, so no retry can help."""


class Stopped(BaseException):
    """Raised in a job that its node is ending, so that its `finally` blocks run."""


def outcome_of(raised: BaseException) -> Outcome:
    error = raised
    while isinstance(error, BaseExceptionGroup) and _alike(error.exceptions):
        error = error.exceptions[0]  # a task group's wrapping must not change a job's fate
    if isinstance(error, Stopped):
        return Outcome("interrupted")
    if isinstance(error, Snooze):
        last = error.give_up_at.timestamp() if isinstance(error.give_up_at, datetime) else error.give_up_at
        return Outcome("snooze", delay=getattr(error, "seconds", 0.0), give_up_at=last)
    outcome = Outcome("error", error=describe(error), traceback=_trace(raised))
    if isinstance(error, Fail | Unfit | InvalidResult):
        outcome.kind, outcome.permanent = "fail", True
    elif isinstance(error, PartnerError):
        outcome.delay = error.retry_after
        if not error.retryable:
            outcome.kind, outcome.permanent = "fail", True
        elif not error.charged:
            outcome.kind = "held"
    outcome.reply_lost = _lost_a_reply(raised, depth=10)
    return outcome


def describe(error: BaseException) -> str:
    try:
        if isinstance(error, SystemExit):
            text = f"SystemExit: the task called sys.exit({error.code!r})"
        elif isinstance(error, Unfit | InvalidJob | InvalidResult):
            text = str(error)
        else:
            text = f"{type(error).__name__}: {error}".removesuffix(": ")
    except BaseException:
        text = f"{type(error).__name__}: (its message cannot be printed)"
    return storable_text(text, limits.ERROR_CHARACTERS)


def storable_text(text: str, most: int) -> str:
    """Keeps both ends of a long text, and escapes what PostgreSQL refuses."""
    if len(text) > 4 * most:
        text = text[: 2 * most] + text[-2 * most :]
    text = redact(text)
    if len(text) > most:
        text = f"{text[: most // 2]} … {text[-most // 2 + 3 :]}"
    return text.replace("\0", "\\x00").encode(errors="backslashreplace").decode()


def _trace(error: BaseException) -> str | None:
    try:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename.startswith(_OWN_FRAMES):
            frames = frames.tb_next
        text = "".join(traceback.format_exception(type(error), error, frames))
    except BaseException:
        return None
    return storable_text(text, limits.TRACEBACK_CHARACTERS)


def _alike(errors: tuple[BaseException, ...]) -> bool:
    return len(errors) == 1 or all(isinstance(error, PartnerError | Snooze | Fail) for error in errors)


def _lost_a_reply(error: BaseException | None, depth: int) -> bool:
    if error is None or not depth:
        return False
    if isinstance(error, PartnerError) and error.reply_lost:
        return True
    inner = (
        error.exceptions if isinstance(error, BaseExceptionGroup) else [error.__cause__ or error.__context__]
    )
    return any(_lost_a_reply(cause, depth - 1) for cause in inner)
