"""One attempt's calls to all partners: which may be sent, and what they mean for the job when it ends."""

import asyncio
import logging
from contextlib import suppress
from time import monotonic
from typing import Literal, NoReturn

from lanes.config.partners import PartnerConfig
from lanes.model.context import Context
from lanes.model.meter import Meter
from lanes.model.outcome import CallReport, Outcome
from lanes.model.partner import PartnerError
from lanes.model.redaction import redact
from lanes.model.units import format_seconds
from lanes.partners.call_record import CallRecord
from lanes.partners.request import KEY_HEADER, Request
from lanes.policy.idempotency_keys import Call, CallKeys, Result, Unaccounted

log = logging.getLogger("lanes.partner")

_ADVICE = "Find out whether the partner applied it, then retry the job by its id or leave it."
_UNSENT = "It was waiting for a partner that is down or paused, and nothing was sent to any partner."
_LONGEST_LABEL = 300


class AttemptCalls:
    def __init__(self, context: Context, meter: Meter, record: CallRecord) -> None:
        # The node stopped a call that waited in place for its partner.
        self.gave_up_waiting = False
        self._context = context
        self._meter = meter
        self._record = record
        self._keys = CallKeys(context.idempotency_key, context._checkpoints_at_start)
        self._unread = context.attempt > 1
        # First come, first served, so the order of the calls stays the task's.
        self._turn = asyncio.Lock()
        self._unsaved: dict[str, Call] = {}
        self._under_way = 0
        self._all_ended = asyncio.Event()
        # Why a call could not be sent safely. No write goes out after that.
        self._halt: str | None = None
        self._reached_a_partner = False
        self._reported = False

    async def begin(self, partner: str, request: Request, name: str | Literal[False] | None) -> Call:
        """Call `end` for it, whatever happens."""
        await self._recall()
        label = redact(f"{request} to partner {partner}")[:_LONGEST_LABEL]
        own_key = request.headers.get(KEY_HEADER)
        self._keys.advance_to(self._context._checkpoints)
        try:
            call = self._keys.take(
                partner, request.method, request.target, request.body, label, name, own_key
            )
        except Unaccounted:
            self._refuse(
                f"{label} was not sent. An earlier call to that path may have been applied, and this one differs, "
                "so it may be that call changed or a new one. Name each such call with call=, or give "
                "call=False if it only reads."
            )
        self._under_way += 1
        self._all_ended.clear()
        return call

    async def commit(self, call: Call) -> None:
        """Puts a write on record before it is sent."""
        if call.sent_at is None:
            call.sent_at = monotonic()
        if call.effect != "write":
            return
        self._unsaved[call.key] = call
        with self._meter.queuing():
            if not await self._record.write(self._context, [call]):
                raise PartnerError(f"{call.label} was not sent: another attempt has the job.", charged=False)

    def check(self, call: Call, config: PartnerConfig) -> None:
        """The last step before sending, since the wait for a permit may have been long."""
        if call.effect in ("safe", "none"):
            return
        if self._halt and not self._reported:
            raise PartnerError(self._halt, retryable=False)
        if call.effect != "write" or not call.may_be_applied or call.sent_at is None:
            return
        if self._context.at_most_once and call.from_earlier_attempt:
            self._refuse(
                f"{call.label} was not sent again: an earlier attempt of this at-most-once job sent it."
            )
        if (age := monotonic() - call.sent_at) >= config.key_lifetime:
            self._refuse(
                f"{call.label} was not sent again. It was first sent {format_seconds(age)} ago, and the partner "
                f"forgets a key after {format_seconds(config.key_lifetime)} (key_lifetime)."
            )

    async def end(self, call: Call, result: Result) -> None:
        self._keys.finish(call, result)
        self._reached_a_partner |= result not in ("unsent", "unapplied") and call.effect != "none"
        self._under_way -= 1
        if not self._under_way:
            self._all_ended.set()
        if call.effect == "write":
            self._unsaved[call.key] = call
            if self._reported:  # a hook made the call
                await self._save()

    async def report(self, outcome: Outcome, deliberate: bool) -> Outcome:
        """Never raises. `deliberate` says that the task raised Fail or Snooze."""
        if outcome.kind == "done" and not self._halt:
            self._reported = True
            return outcome  # no attempt follows, so how the calls ended need not be written
        # The node may be stopping the job. What is known by then has to do.
        with suppress(asyncio.CancelledError):
            if self._under_way:  # `gather` leaves the other calls running when one fails
                await self._all_ended.wait()
            await self._save()
        self._reported = True
        if self._halt:
            outcome = Outcome("fail", error=self._halt, traceback=outcome.traceback, permanent=True)
            outcome.calls = CallReport("halted", self._halt)
        elif call := self._in_doubt(outcome, deliberate):
            verb = "was applied" if call.state == "applied" else "may have been applied"
            outcome.calls = CallReport("in doubt", f"{call.label} {verb}. {_ADVICE}")
        elif self.gave_up_waiting and not self._reached_a_partner:
            outcome.calls = CallReport("unsent", _UNSENT)
        return outcome

    def _in_doubt(self, outcome: Outcome, deliberate: bool) -> Call | None:
        for call in self._keys.calls.values():
            state = "lost" if call.sending else call.state
            if not self._context.at_most_once:
                # After a 5xx the partner has given its answer, and the key keeps a retry safe.
                doubtful = state == "lost" and call.effect == "write"
            elif state == "applied":
                doubtful = not deliberate
            else:
                # An old gateway may act on a GET. A task that snoozes after one says that it does not.
                harmless = call.effect == "none" or (call.effect == "safe" and outcome.kind == "snooze")
                doubtful = state not in ("unsent", "unapplied") and not harmless
            if doubtful:
                return call
        return None

    async def _recall(self) -> None:
        async with self._turn:
            if self._unread:
                with self._meter.queuing():
                    self._keys.recall(await self._record.read(self._context))
                self._unread = False

    async def _save(self) -> None:
        changed, self._unsaved = self._unsaved, {}
        try:
            await self._recall()
            if changed:
                with self._meter.queuing():
                    await self._record.write(self._context, changed.values())
        except Exception as error:
            log.error("How its calls ended cannot be recorded, so they count as unanswered: %s", error)

    def _refuse(self, reason: str) -> NoReturn:
        self._halt = self._halt or f"{reason} {_ADVICE}"
        raise PartnerError(f"{reason} {_ADVICE}", retryable=False) from None
