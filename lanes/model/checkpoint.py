"""What a task yields to say where it can resume."""

import reprlib
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

from msgspec import inspect as types

from lanes.model import limits
from lanes.model.errors import InvalidResult
from lanes.model.json_text import storable_json
from lanes.model.lossless import check_value


@dataclass(frozen=True)
class Checkpoint:
    """The writes before it commit with it. The next attempt gets `value` as `ctx.checkpoint`."""

    value: Any
    _: KW_ONLY
    # How much of the whole job is done by now, from 0 to 1.
    progress: float | None = None

    def as_json(self) -> str:
        if self.value is None:
            raise InvalidResult(
                "A checkpoint cannot be None, which means that the job starts from the beginning."
            )
        try:
            text = storable_json(self.value, limits.CHECKPOINT_BYTES)
            check_value(types.AnyType(), self.value)
        except ValueError as error:
            cause = str(error).partition(". ")[0]
            raise InvalidResult(
                f"The checkpoint holds {cause}. Use a small value of plain JSON, such as a number or an ISO date."
            ) from None
        return text.decode()


class Resume(NamedTuple):
    """A job's last committed checkpoint. Times are seconds."""

    value: str
    progress: float | None = None
    # How many commits there have been in this generation, and how many checkpoints they held.
    commits: int = 0
    checkpoints: int = 0
    # The work that it took to get here, and how much of the task's timeout is used up.
    worked: float = 0.0
    timed: float = 0.0
    # Follow-up jobs that it has yielded are waiting for it to be done.
    has_follow_ups: bool = False
    # The work from here on, if that can be told.
    remaining: float | None = None


def share_done(done: object, total: object = 1) -> float:
    """Past the total counts as all, since a total is often a guess."""
    try:
        amount, whole = float(done), float(total)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        amount = whole = -1.0
    if isinstance(done, str) or not (amount >= 0 and whole >= 0):
        given = reprlib.repr(done) + ("" if total == 1 else f" of {reprlib.repr(total)}")
        raise InvalidResult(f"Progress must be a number that is not negative, not {given}.")
    return amount / whole if amount < whole else 1.0
