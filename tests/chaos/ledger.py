"""The soak's partner, which times each request, so that its limit can be checked from outside."""

from collections import defaultdict
from contextvars import ContextVar
from time import monotonic
from typing import NamedTuple

from lanes.testing.partner import Answer, FakePartner

CONCURRENCY = 6
TIMEOUT = 1
# Slow enough for requests to meet.
USUAL = Answer(delay=0.04)
PAUSE = 2
_NOT_FOR_YOU = Answer(503, headers={"Retry-After": str(PAUSE)})
# A server hears of a closed connection later than the client closes it.
_HANG_UP_SECONDS = 0.3

_sender = ContextVar("sender", default=None)


class Visit(NamedTuple):
    life: str
    began: float
    ended: float


class AfterApplying(Answer):
    """The call takes effect, whatever the status."""


class Ledger(FakePartner):
    def __init__(self):
        super().__init__(USUAL)
        self.visits = []
        self.statuses = defaultdict(list)  # by job

    def _choose(self, received):
        _sender.set(received.headers["Life"])
        body = received.json()
        answer = _NOT_FOR_YOU if "unwelcome" in body else super()._choose(received)
        self.statuses[body["job"]].append(answer.status)
        return answer

    def _apply(self, received, answer):
        if isinstance(answer, AfterApplying):
            super()._apply(received, USUAL)
        return super()._apply(received, answer)

    async def _handle(self, request):
        began, unheard = monotonic(), _HANG_UP_SECONDS
        _sender.set(None)
        try:
            response = await super()._handle(request)
            unheard = 0
            return response
        finally:
            if life := _sender.get():
                self.visits.append(Visit(life, began, min(monotonic(), began + TIMEOUT) - unheard))


def at_once(visits):
    """How many were at the partner, at the start of each."""
    moments = [(v.began, 1) for v in visits if v.ended > v.began]
    moments += [(v.ended, -1) for v in visits if v.ended > v.began]
    present = 0
    for moment, change in sorted(moments):
        present += change
        if change > 0:
            yield moment, present
