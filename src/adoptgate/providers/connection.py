"""An httpx transport that is one kept-alive connection, straight to the server.

httpx's own transport spends three times as long on each call, in its pool and in a layer that
serves two async libraries. This one drives the same HTTP parser, h11, over asyncio's streams.
"""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator

import h11
import httpx

CONNECT_SECONDS = 15
_IDLE_SECONDS = 4  # some servers hang up after 5, and a request that crosses that is lost
_READ_BYTES = 2**16


class Connection(httpx.AsyncBaseTransport):
    """For one origin, and one request at a time."""

    def __init__(self, trust: ssl.SSLContext | None) -> None:
        self._trust = trust
        self._session: _Session | None = None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if self._session is None or not self._session.is_reusable:
            await self.aclose()
            self._session = await self._connect(request.url)
        return await self._session.send(request)

    async def aclose(self) -> None:
        if self._session:
            self._session.hang_up()
            self._session = None

    async def _connect(self, url: httpx.URL) -> "_Session":
        host, port = url.raw_host.decode(), url.port or (443 if self._trust else 80)
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                streams = await asyncio.open_connection(
                    host, port, ssl=self._trust, happy_eyeballs_delay=0.25
                )
        except OSError as error:
            raise httpx.ConnectError(str(error) or "timed out") from error
        return _Session(*streams)


class _Session(httpx.AsyncByteStream):
    """An open socket. Iterating over it gives the body of the current response."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._http = h11.Connection(h11.CLIENT)
        self._idle_since = time.monotonic()

    @property
    def is_reusable(self) -> bool:
        is_open = not (self._reader.at_eof() or self._writer.is_closing())
        is_fresh = time.monotonic() - self._idle_since < _IDLE_SECONDS
        return is_open and is_fresh and self._http.our_state is h11.IDLE

    async def send(self, request: httpx.Request) -> httpx.Response:
        head = h11.Request(
            method=request.method, target=request.url.raw_path, headers=request.headers.raw
        )
        parts = (head, h11.Data(await request.aread()), h11.EndOfMessage())
        self._writer.write(b"".join(self._http.send(part) or b"" for part in parts))
        try:
            while not isinstance(event := await self._next_event(), h11.Response):
                pass  # such as 100 Continue
        except BaseException:
            self.hang_up()  # so that the server stops working on it
            raise
        return httpx.Response(event.status_code, headers=event.headers.raw_items(), stream=self)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while isinstance(event := await self._next_event(), h11.Data):
            yield bytes(event.data)

    async def aclose(self) -> None:
        """Bytes after a response would be taken for the start of the next, so they end the line."""
        http = self._http
        if http.our_state is http.their_state is h11.DONE and not http.trailing_data[0]:
            http.start_next_cycle()
            self._idle_since = time.monotonic()
        else:
            self.hang_up()

    def hang_up(self) -> None:
        self._writer.transport.abort()

    async def _next_event(self) -> object:
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                received = await self._reader.read(_READ_BYTES)
                if not received and self._http.their_state is h11.SEND_RESPONSE:
                    raise httpx.ReadError("the server hung up without answering")
                self._http.receive_data(received)
        except (OSError, h11.RemoteProtocolError) as error:
            raise httpx.ReadError(str(error)) from error
        return event
