"""What a task sees of a partner."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

Fields: TypeAlias = Mapping[str, Any] | Sequence[tuple[str, Any]]


@dataclass(frozen=True)
class Reply:
    """A partner's answer, read to its end. Header names match in any case."""

    status: int
    headers: Mapping[str, str] = field(repr=False)
    body: bytes = field(repr=False)

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def text(self, encoding: str = "utf-8") -> str:
        return self.body.decode(encoding)

    def json(self) -> Any:
        return json.loads(self.body)


class PartnerError(Exception):
    """A request that did not succeed. Left uncaught, these fields decide what becomes of the job.

    An error that is not `charged` spends no attempt, and the job is due again after `retry_after` seconds.
    `reply_lost` says that the partner may have acted on the request without its answer coming back.
    """

    def __init__(
        self,
        message: str = "",
        *,
        retryable: bool = True,
        charged: bool = True,
        retry_after: float = 0.0,
        reply_lost: bool = False,
        reply: Reply | None = None,
    ) -> None:
        super().__init__(message)
        self.retryable = retryable
        self.charged = charged
        self.retry_after = retry_after
        self.reply_lost = reply_lost
        self.reply = reply

    @property
    def status(self) -> int | None:
        return self.reply.status if self.reply else None


class RequestOptions(TypedDict, total=False):
    json: Any
    data: bytes | str | Fields
    params: Fields
    headers: Mapping[str, str]
    call: str | Literal[False]
    check: bool


class Partner(ABC):
    """The client that `ctx.partner(name)` returns."""

    @abstractmethod
    async def request(self, method: str, path: str, **options: Unpack[RequestOptions]) -> Reply:
        """Sends one request. Raises PartnerError unless the status is 2xx, or `check=False` and a reply came."""

    async def get(self, path: str, **options: Unpack[RequestOptions]) -> Reply:
        return await self.request("GET", path, **options)

    async def post(self, path: str, **options: Unpack[RequestOptions]) -> Reply:
        return await self.request("POST", path, **options)

    async def put(self, path: str, **options: Unpack[RequestOptions]) -> Reply:
        return await self.request("PUT", path, **options)

    async def patch(self, path: str, **options: Unpack[RequestOptions]) -> Reply:
        return await self.request("PATCH", path, **options)

    async def delete(self, path: str, **options: Unpack[RequestOptions]) -> Reply:
        return await self.request("DELETE", path, **options)
