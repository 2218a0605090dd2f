"""One partner's keep-alive connections: sends a request once and reads its reply, within bounds."""

import asyncio
import os
from functools import cached_property

import aiohttp
from yarl import URL

from lanes.config.partners import PartnerConfig
from lanes.model.partner import Reply
from lanes.model.units import format_bytes, format_seconds
from lanes.partners.request import Request
from lanes.policy.replies import NoReply, Sign

_LONGEST_CONNECT = 10.0
# Below the idle limit of common servers: a request on a connection that they are closing loses its reply.
_KEEP_ALIVE = 1.5


class Session:
    def __init__(self, config: PartnerConfig) -> None:
        self.config = config

    @cached_property
    def _http(self) -> aiohttp.ClientSession:
        """Made at the first request, since it needs the event loop."""
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE),
            cookie_jar=aiohttp.DummyCookieJar(),
            middlewares=[_send_once],
        )

    async def close(self) -> None:
        if http := vars(self).pop("_http", None):
            await http.close()

    async def send(self, request: Request) -> Reply:
        try:
            async with asyncio.timeout(self.config.timeout):
                return await self._exchange(request)
        except TimeoutError:
            cause = f"no full reply within {format_seconds(self.config.timeout)}"
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            cause = f"a broken reply ({type(error).__name__})"
        raise NoReply(cause, Sign.UNAVAILABLE)

    async def _exchange(self, request: Request) -> Reply:
        async with self._http.request(
            request.method,
            URL(f"{URL(request.origin)}{request.target}", encoded=True),
            headers={name.title(): value for name, value in request.headers.items()},
            data=aiohttp.BytesPayload(request.body) if request.body else None,
            allow_redirects=False,
            # Connecting times out first, so that a request that never left is known as such.
            timeout=aiohttp.ClientTimeout(total=None, connect=min(self.config.timeout / 2, _LONGEST_CONNECT)),
        ) as response:
            body = bytearray()
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > self.config.max_reply:
                    response.close()
                    limit = format_bytes(self.config.max_reply)
                    raise NoReply(f"a reply over {limit}; raise max_reply or ask for less", Sign.ALIVE)
            return Reply(response.status, response.headers, bytes(body))


async def _send_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp sends a GET, PUT or DELETE again when it sees one of its own connection errors."""
    try:
        return await send(request)
    except aiohttp.ConnectionTimeoutError:
        raise NoReply("no connection (timed out)", Sign.UNREACHABLE) from None
    except aiohttp.ClientConnectorError as error:
        plain = type(error) is aiohttp.ClientConnectorError and error.errno
        reason = os.strerror(plain) if plain else error.os_error
        raise NoReply(f"no connection ({reason})", Sign.UNREACHABLE) from None
    except aiohttp.ClientConnectionError:
        raise NoReply("the connection closed before a reply", Sign.UNAVAILABLE) from None
