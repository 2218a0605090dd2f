"""Keeps what a later attempt needs to give each call its key again."""

import asyncio
import time

from lanes.model.context import Context
from lanes.policy.call_keys import Call, CallKeys
from lanes.runtime.partners.request import Request
from lanes.store import calls
from lanes.store.link import Link


class CallRecord:
    """One for a node. A job that sends one request to each address writes nothing here."""

    def __init__(self, link: Link) -> None:
        self.link = link
        # By task, partner and method: those seen to send several bodies. Their first calls are kept too.
        self.repeating: set[tuple[str, str, str]] = set()


class AttemptCalls:
    def __init__(self, context: Context, partner: str, record: CallRecord) -> None:
        self.keys = CallKeys(context.idempotency_key, partner)
        self._context = context
        self._partner = partner
        self._record = record
        self._unread = context.attempt > 1
        self._unsaved: list[Call] = []
        # First come, first served, so the order of the calls stays the task's.
        self._turn = asyncio.Lock()

    async def take(self, request: Request) -> Call:
        context, record = self._context, self._record
        kind = context.task, self._partner, request.method
        async with self._turn:
            if self._unread:
                self.keys.recall(map(Call._make, await record.link.insist(calls.read, context.job_id)))
                self._unread = False
            call, to_keep = self.keys.take(request.method, request.target, request.body, time.time())
            if to_keep:
                record.repeating.add(kind)
            elif request.body and call.key == call.address and kind in record.repeating:
                to_keep = [call]
            self._unsaved += to_keep
            try:
                if self._unsaved:
                    await record.link.insist(calls.add, context.job_id, self._unsaved)
            except BaseException:
                self.keys.give_back(call)
                raise
            self._unsaved = []
            return call
