"""One attempt's client for one partner."""

import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Unpack

from lanes.model.context import Context
from lanes.model.partner import Partner, PartnerError, Reply, RequestOptions
from lanes.model.redaction import redact
from lanes.policy.call_keys import UnknownCall
from lanes.policy.replies import Sign, asked_pause, hides_outcome, is_retryable, sign_of
from lanes.runtime.meter import Meter
from lanes.runtime.partners.call_record import AttemptCalls, CallRecord
from lanes.runtime.partners.gate import Gate
from lanes.runtime.partners.request import Request, build_request

if TYPE_CHECKING:
    from lanes.runtime.partners.session import Session

_KEY_HEADER = "idempotency-key"


class Client(Partner):
    def __init__(
        self,
        url: str,
        headers: Mapping[str, str],
        gate: Gate,
        session: Callable[[], "Session"],
        context: Context,
        meter: Meter,
        record: CallRecord,
    ) -> None:
        self._url = url
        self._headers = headers
        self._gate = gate
        self._session = session
        self._context = context
        self._meter = meter
        self._calls = AttemptCalls(context, gate.name, record)

    async def request(self, method: str, path: str, **options: Unpack[RequestOptions]) -> Reply:
        try:
            request = build_request(self._url, self._headers, method, path, options)
        except (ValueError, TypeError) as error:
            message = f"The request to partner {self._gate.name} was not sent: {error}"
            raise PartnerError(redact(message), retryable=False) from None
        check = options.get("check", True)
        if (name := options.get("call")) is not None:
            request.headers.setdefault(
                _KEY_HEADER, self._calls.keys.named(request.method, request.target, str(name))
            )
        if _KEY_HEADER in request.headers:
            return await self._send(request, check)
        try:
            call = await self._calls.take(request)
        except UnknownCall:
            message = (
                f"Partner {self._gate.name}: {request} was not sent. An earlier attempt sent another body in its "
                "place, so this may be that call changed or a new one. Name each such call with call=."
            )
            raise PartnerError(redact(message), retryable=True) from None
        request.headers[_KEY_HEADER] = call.key
        reply = None
        try:
            reply = await self._send(request, check)
            return reply
        finally:
            if reply is None or not reply.ok:
                self._calls.keys.give_back(call)

    async def _send(self, request: Request, check: bool) -> Reply:
        from lanes.runtime.partners.session import NoReply

        session, reply, pause = self._session(), None, None
        async with self._gate.one_request(self._context, self._meter) as passage:
            try:
                reply = await session.send(request)
            except NoReply as failure:
                sign, outcome = failure.sign, str(failure)
                retryable, reply_lost = sign is not Sign.ALIVE, sign is not Sign.UNREACHABLE
            else:
                pause = asked_pause(reply.status, reply.headers.get("Retry-After", ""), time.time())
                sign, outcome = Sign.BUSY if pause else sign_of(reply.status), _describe(reply.status)
                retryable, reply_lost = is_retryable(reply.status), hides_outcome(reply.status)
            cause = redact(f"{request} got {outcome}")
            free_after = self._gate.record(passage, sign, cause, pause or 0.0)
        if reply and (reply.ok or not check):
            return reply
        raise PartnerError(
            f"Partner {self._gate.name}: {cause}.",
            retryable=retryable,
            charged=free_after is None,
            retry_after=free_after or pause or 0.0,
            reply_lost=reply_lost,
            reply=reply,
        )


def _describe(status: int) -> str:
    if status in (301, 302, 303, 307, 308):
        return f"status {status}, a redirect, which is never followed; use the final address"
    return f"status {status}"
