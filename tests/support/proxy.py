"""A loopback proxy in front of PostgreSQL, which can do what a bad network does."""

import asyncio
import socket
import threading

from psycopg.conninfo import conninfo_to_dict


class Proxy:
    """Use it in a `with` block, and give a node its `url`."""

    def __init__(self, database_url):
        self._target = conninfo_to_dict(database_url)
        self.delay = 0.0  # seconds added to each round trip
        self.answers_lost = 0
        self._partitioned = False
        self._doomed_answer = None
        self._pairs = set()

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        listening = self._loop.create_server(lambda: _Client(self), "127.0.0.1", 0)
        self._server = asyncio.run_coroutine_threadsafe(listening, self._loop).result()
        port = self._server.sockets[0].getsockname()[1]
        self.url = (
            f"postgresql://{self._target['user']}@127.0.0.1:{port}/{self._target['dbname']}?sslmode=disable"
        )
        return self

    def __exit__(self, *_):
        self._do(self._server.close)
        self.cut()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def cut(self, role=""):
        """Resets the open connections whose application name starts with "lanes ROLE". Returns how many."""
        return self._do(lambda: len([pair.abort() for pair in self._matching(role)]))

    def swallow(self, role=""):
        """Those connections stay open, and nothing passes through them ever again."""
        return self._do(lambda: len([pair.swallow() for pair in self._matching(role)]))

    def partition(self):
        """Swallows new connections too, until `heal`."""
        self._partitioned = True
        self.swallow()

    def heal(self):
        self._partitioned = False

    def lose_answer(self, containing):
        """The next answer with these bytes, such as b"COMMIT", is dropped with its connection."""
        self._doomed_answer = containing

    def _matching(self, role):
        return [pair for pair in self._pairs if not role or f"lanes {role}".encode() in pair.greeting]

    def _do(self, action):
        async def run():
            result = action()
            await asyncio.sleep(0)
            return result

        return asyncio.run_coroutine_threadsafe(run(), self._loop).result()


class _Client(asyncio.Protocol):
    def __init__(self, proxy):
        self.proxy = proxy
        self.greeting = b""
        self.swallowed = proxy._partitioned
        self.server = None

    def connection_made(self, transport):
        self.transport = transport
        transport.pause_reading()
        self.proxy._pairs.add(self)
        self._opening = asyncio.ensure_future(self._open())

    async def _open(self):
        target, loop = self.proxy._target, asyncio.get_running_loop()
        host, port = target["host"], int(target.get("port", 5432))
        try:
            if host.startswith("/"):
                self.server, _ = await loop.create_unix_connection(
                    lambda: _Server(self), f"{host}/.s.PGSQL.{port}"
                )
            else:
                self.server, _ = await loop.create_connection(
                    lambda: _Server(self), host, port, family=socket.AF_INET
                )
        except OSError:
            self.abort()
        else:
            self.transport.resume_reading()

    def data_received(self, data):
        self.greeting = self.greeting or data
        if not self.swallowed:
            self.server.write(data)

    def answer(self, data):
        doomed = self.proxy._doomed_answer
        if self.swallowed:
            return
        if doomed and doomed in data:
            self.proxy._doomed_answer = None
            self.proxy.answers_lost += 1
            self.abort()
        elif self.proxy.delay:
            self._later = asyncio.ensure_future(self._answer_late(data, getattr(self, "_later", None)))
        else:
            self.transport.write(data)

    async def _answer_late(self, data, earlier):
        await asyncio.sleep(self.proxy.delay)
        if earlier:
            await earlier
        if not self.transport.is_closing():
            self.transport.write(data)

    def swallow(self):
        self.swallowed = True

    def abort(self):
        self.proxy._pairs.discard(self)
        self._opening.cancel()
        self.transport.abort()
        if self.server:
            self.server.abort()

    def connection_lost(self, _error):
        if not self.swallowed:  # else the server never learns of it
            self.abort()


class _Server(asyncio.Protocol):
    def __init__(self, client):
        self.data_received = client.answer
        self.client = client

    def connection_lost(self, _error):
        if not self.client.swallowed:
            self.client.proxy._pairs.discard(self.client)
            self.client.transport.close()
