"""What a task sees of a partner."""

from typing import Protocol


class PartnerError(Exception):
    """A request that did not succeed. Left uncaught, these fields decide what becomes of the job."""

    retryable: bool = True
    charged: bool = True
    retry_after: float = 0.0
    reply_lost: bool = False


class Partner(Protocol):
    """The client that `ctx.partner(name)` returns."""
