"""One kept-alive connection, straight to the server.

Through httpx's own transport, HTTP takes more time than all the rest of a call. This one writes
each request in one piece, and gives the response to llhttp, a parser in C.
"""

import asyncio
import ssl
import time
from typing import NamedTuple, cast

import httptools
import httpx

CONNECT_SECONDS = 15
LARGEST_REPLY = 32 * 2**20
_IDLE_SECONDS = 4  # some servers hang up after 5, and a request that crosses that is lost
_READ_BYTES = 2**14


class TooLarge(Exception):
    """The reply is over `LARGEST_REPLY`."""


class Route(NamedTuple):
    url: httpx.URL
    headers: list[tuple[bytes, bytes]]
    head: bytes
    """The same as the start of a POST, up to the figure of its length."""

    @classmethod
    def to(cls, url: httpx.URL, headers: httpx.Headers) -> "Route":
        lines = [b"POST %s HTTP/1.1" % url.raw_path, *map(b": ".join, headers.raw)]
        return cls(url, headers.raw, b"\r\n".join([*lines, b"Content-Length: "]))


class Answer(NamedTuple):
    status: int
    headers: dict[str, str]
    """By their names in lower case."""
    content: bytes


class Connection:
    """For one origin, and one request at a time. It fails with httpx's errors."""

    def __init__(self, trust: ssl.SSLContext | None) -> None:
        self._trust = trust
        self._session: _Session | None = None

    async def post(self, route: Route, content: bytes) -> Answer:
        if self._session is None or not self._session.is_reusable:
            await self.close()
            self._session = await self._connect(route.url)
        try:
            return await self._session.send(b"%s%d\r\n\r\n%s" % (route.head, len(content), content))
        except BaseException:
            await self.close()  # so that the server stops working on it
            raise

    async def close(self) -> None:
        if self._session:
            self._session.hang_up()
            self._session = None

    async def _connect(self, url: httpx.URL) -> "_Session":
        host, port = url.raw_host.decode(), url.port or (443 if self._trust else 80)
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                _, session = await asyncio.get_running_loop().create_connection(
                    _Session, host, port, ssl=self._trust, happy_eyeballs_delay=0.25
                )
        except OSError as error:
            raise httpx.ConnectError(str(error) or "timed out") from error
        if not session.is_open:
            raise httpx.ConnectError("the server hung up before it was asked")
        return session


class _Session(asyncio.BufferedProtocol):
    """An open socket. The methods whose names begin with `on_` are the parser's callbacks."""

    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        self._parser.set_dangerous_leniencies(lenient_optional_cr_before_lf=True)  # as in RFC 9112
        self._buffer = memoryview(bytearray(_READ_BYTES))
        self._answer: asyncio.Future[Answer] | None = None
        self._idle_since, self._received, self._ends_at_close = time.monotonic(), 0, False
        self._headers: dict[str, str] = {}
        self._body: list[bytes] = []
        self.is_open = True

    @property
    def is_reusable(self) -> bool:
        return self.is_open and time.monotonic() - self._idle_since < _IDLE_SECONDS

    def send(self, request: bytes) -> asyncio.Future[Answer]:
        self._answer, self._received = asyncio.get_running_loop().create_future(), 0
        self._transport.write(request)
        return self._answer

    def hang_up(self) -> None:
        self.is_open = False
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._received += nbytes
        if self._answer is None:  # they would be taken for the start of the next response
            self.hang_up()
        elif self._received > LARGEST_REPLY:
            self._end(TooLarge())
        else:
            try:
                self._parser.feed_data(self._buffer[:nbytes])
            except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
                self._end(httpx.ReadError(f"the reply is not HTTP ({error})"))

    def eof_received(self) -> None:
        self.is_open = False

    def connection_lost(self, exc: Exception | None) -> None:
        if self._ends_at_close and exc is None:
            self.on_message_complete()
        when = "before the end of its reply" if self._received else "without answering"
        self._end(httpx.ReadError(str(exc or f"the server hung up {when}")))

    def on_message_begin(self) -> None:
        self._headers, self._body = {}, []
        if self._answer is None:
            self.hang_up()

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.decode("latin-1").lower()] = value.decode("latin-1").strip()

    def on_headers_complete(self) -> None:
        self._ends_at_close = self._headers.keys().isdisjoint(
            ("content-length", "transfer-encoding")
        )

    def on_body(self, body: bytes) -> None:
        self._body.append(body)

    def on_message_complete(self) -> None:
        self._ends_at_close, status = False, self._parser.get_status_code()
        if status >= 200:  # and so not `100 Continue` or its like
            self._end(Answer(status, self._headers, b"".join(self._body)))

    def _end(self, outcome: Answer | Exception) -> None:
        answer, self._answer, self._idle_since = self._answer, None, time.monotonic()
        if isinstance(outcome, Exception) or not self._parser.should_keep_alive():
            self.hang_up()
        if answer is None or answer.cancelled():
            return
        if isinstance(outcome, Exception):
            answer.set_exception(outcome)
        else:
            answer.set_result(outcome)
