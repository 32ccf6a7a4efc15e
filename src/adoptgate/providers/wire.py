"""HTTP to one endpoint. The rest of the call path knows nothing of httpx."""

import asyncio
import io
import ssl
from collections.abc import Mapping
from contextlib import aclosing
from functools import cache, partial
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import httpx

from adoptgate.errors import Incomplete, Invalid
from adoptgate.providers.connection import (
    CONNECT_SECONDS,
    LARGEST_REPLY,
    Answer,
    Connection,
    Route,
    TooLarge,
)
from adoptgate.providers.faults import TIMED_OUT, Fault
from adoptgate.spec.endpoints import Endpoint
from adoptgate.text import code

_UNPACKED_AT_ONCE = 2**14
_TRUST_FIX = "If a private authority signed it, name that authority's file in `SSL_CERT_FILE`."


class Wire:
    """Each call in flight has a connection of its own: a shared pool slows as it grows."""

    def __init__(self, endpoint: Endpoint, env: Mapping[str, str]) -> None:
        try:
            self._base = base = httpx.URL(endpoint.url)
        except httpx.InvalidURL as error:
            raise Invalid(
                f"An endpoint's `url` is not an address ({error}).", "Correct it."
            ) from None
        self._seconds = endpoint.timeout_seconds
        self._proxy = _proxy(base, env)
        authorities = env.get("SSL_CERT_FILE") or env.get("REQUESTS_CA_BUNDLE")
        needs_trust = base.scheme == "https" or self._proxy
        self._trust = _trust(authorities, env.get("SSL_CERT_DIR")) if needs_trust else None
        self._idle: list[Connection | _Proxied] = [self._connection()]

    def route(self, path: str, headers: Mapping[str, str]) -> Route:
        """The path goes after the endpoint's own, and before its query."""
        base, mark, query = self._base.raw_path.partition(b"?")
        url = self._base.copy_with(raw_path=base.rstrip(b"/") + path.encode() + mark + query)
        own = {"Host": url.netloc.decode(), "Accept-Encoding": "identity"}
        return Route.to(url, httpx.Headers({**own, **headers}))

    async def post(self, route: Route, content: bytes) -> Answer | Fault:
        connection = self._idle.pop() if self._idle else self._connection()
        try:
            async with asyncio.timeout(self._seconds):
                return _unpacked(await connection.post(route, content))
        except TooLarge:
            return Fault("item", "the reply is over 32 MB", maybe_billed=True)
        except TimeoutError:
            return Fault("passing", TIMED_OUT, maybe_billed=True)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                return Fault("fatal", "its certificate is not trusted", str(error), _TRUST_FIX)
            return Fault("passing", "could not connect", str(error))
        except (httpx.HTTPError, OSError) as error:
            return Fault("passing", "the connection broke", str(error), maybe_billed=True)
        finally:
            self._idle.append(connection)

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().close()

    def _connection(self) -> "Connection | _Proxied":
        if not (self._proxy and self._trust):
            return Connection(self._trust)
        try:
            secure = self._trust if self._proxy.startswith("https:") else None
            proxy = httpx.Proxy(self._proxy, ssl_context=secure)
            return _Proxied(httpx.AsyncHTTPTransport(verify=self._trust, proxy=proxy))
        except (ValueError, ImportError, httpx.InvalidURL):
            raise Incomplete(
                "The proxy that the environment names cannot be used.",
                "Give `HTTPS_PROXY` or `HTTP_PROXY` an address like `http://proxy:3128`.",
            ) from None


class _Proxied:
    def __init__(self, transport: httpx.AsyncHTTPTransport) -> None:
        self._transport = transport

    async def post(self, route: Route, content: bytes) -> Answer:
        limits = {"timeout": {"connect": CONNECT_SECONDS}}
        request = httpx.Request(
            "POST", route.url, headers=route.headers, content=content, extensions=limits
        )
        response, received = await self._transport.handle_async_request(request), bytearray()
        async with aclosing(response):
            async for chunk in response.aiter_raw():
                _keep(chunk, received)
        return Answer(response.status_code, dict(response.headers.items()), bytes(received))

    async def close(self) -> None:
        await self._transport.aclose()


def _unpacked(answer: Answer) -> Answer:
    """Some gateways compress a reply although they were asked not to."""
    if not (encoding := answer.headers.get("content-encoding")):
        return answer
    packed, unpacked = io.BytesIO(answer.content), bytearray()
    pieces = iter(partial(packed.read, _UNPACKED_AT_ONCE), b"")
    named = {b"content-encoding": encoding.encode()}
    for chunk in httpx.Response(200, headers=named, content=pieces).iter_bytes():
        _keep(chunk, unpacked)
    return answer._replace(content=bytes(unpacked))


def _keep(chunk: bytes, received: bytearray) -> None:
    received += chunk
    if len(received) > LARGEST_REPLY:
        raise TooLarge


def _proxy(url: httpx.URL, env: Mapping[str, str]) -> str | None:
    def setting(name: str) -> str:
        return env.get(f"{name}_proxy") or env.get(f"{name.upper()}_PROXY", "")

    proxy = setting(url.scheme) or setting("all")
    if not proxy or proxy_bypass_environment(url.netloc.decode(), {"no": setting("no")}):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


@cache
def _trust(file: str | None, folder: str | None) -> ssl.SSLContext:
    """The public authorities and the user's own. Loading them is slow, so it is done once."""
    context = httpx.create_ssl_context(trust_env=False)
    try:
        if file or folder:
            context.load_verify_locations(file or None, folder or None)
    except OSError as error:
        raise Incomplete(
            f"The certificates in {code(file or folder)} cannot be read: {error.strerror}.",
            "Name a PEM file that exists where adoptgate runs.",
        ) from error
    return context
