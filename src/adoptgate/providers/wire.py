"""HTTP to one endpoint. The rest of the call path knows nothing of httpx."""

import asyncio
import ssl
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import httpx

from adoptgate.errors import Incomplete, Invalid
from adoptgate.providers.connection import CONNECT_SECONDS, Connection
from adoptgate.providers.faults import TIMED_OUT, Fault
from adoptgate.spec.endpoints import Endpoint
from adoptgate.text import code

_LARGEST_REPLY = 32 * 2**20
_TRUST_FIX = "If a private authority signed it, name that authority's file in `SSL_CERT_FILE`."


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    """By their names in lower case."""
    content: bytes


class Route(NamedTuple):
    url: httpx.URL
    headers: list[tuple[bytes, bytes]]


class Wire:
    """Each call in flight has a transport of its own: a shared pool slows as it grows."""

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
        self._idle: list[httpx.AsyncBaseTransport] = [self._transport()]

    def route(self, path: str, headers: Mapping[str, str]) -> Route:
        """The path goes after the endpoint's own, and before its query."""
        base, mark, query = self._base.raw_path.partition(b"?")
        url = self._base.copy_with(raw_path=base.rstrip(b"/") + path.encode() + mark + query)
        own = {"Host": url.netloc.decode(), "Accept-Encoding": "identity"}
        return Route(url, httpx.Headers({**own, **headers}).raw)

    async def post(self, route: Route, content: bytes) -> Answer | Fault:
        transport = self._idle.pop() if self._idle else self._transport()
        try:
            async with asyncio.timeout(self._seconds):
                return await self._exchange(transport, route, content)
        except TimeoutError:
            return Fault("passing", TIMED_OUT, maybe_billed=True)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                return Fault("fatal", "its certificate is not trusted", str(error), _TRUST_FIX)
            return Fault("passing", "could not connect", str(error))
        except (httpx.HTTPError, OSError) as error:
            return Fault("passing", "the connection broke", str(error), maybe_billed=True)
        finally:
            self._idle.append(transport)

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()

    async def _exchange(
        self, transport: httpx.AsyncBaseTransport, route: Route, content: bytes
    ) -> Answer | Fault:
        request = httpx.Request(
            "POST",
            route.url,
            headers=[*route.headers, (b"Content-Length", b"%d" % len(content))],
            stream=httpx.ByteStream(content),
            extensions={"timeout": {"connect": CONNECT_SECONDS}},
        )
        response = await transport.handle_async_request(request)
        try:
            headers, received = dict(response.headers.items()), bytearray()
            is_packed = "content-encoding" in headers
            async for chunk in response.aiter_bytes() if is_packed else response.aiter_raw():
                received += chunk
                if len(received) > _LARGEST_REPLY:
                    return Fault("item", "the reply is over 32 MB", maybe_billed=True)
            return Answer(response.status_code, headers, bytes(received))
        finally:
            await response.aclose()

    def _transport(self) -> httpx.AsyncBaseTransport:
        if not (self._proxy and self._trust):
            return Connection(self._trust)
        try:
            secure = self._trust if self._proxy.startswith("https:") else None
            proxy = httpx.Proxy(self._proxy, ssl_context=secure)
            return httpx.AsyncHTTPTransport(verify=self._trust, proxy=proxy)
        except (ValueError, ImportError, httpx.InvalidURL):
            raise Incomplete(
                "The proxy that the environment names cannot be used.",
                "Give `HTTPS_PROXY` or `HTTP_PROXY` an address like `http://proxy:3128`.",
            ) from None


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
