"""HTTP to one endpoint. This is the only module of the call path that knows httpx."""

import asyncio
import ssl
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import httpx

from adoptgate.errors import Incomplete
from adoptgate.providers.faults import TIMED_OUT, Fault
from adoptgate.spec.endpoints import Endpoint
from adoptgate.text import code

_CONNECT_SECONDS = 15
_LARGEST_REPLY = 32 * 2**20
_TRUST_FIX = "If a private authority signed it, name that authority's file in `SSL_CERT_FILE`."


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    content: bytes


class Wire:
    """Each call in flight has a connection pool of its own: a shared one slows as it grows."""

    def __init__(
        self, endpoint: Endpoint, path: str, headers: Mapping[str, str], env: Mapping[str, str]
    ) -> None:
        base = httpx.URL(endpoint.url)
        route, mark, query = base.raw_path.partition(b"?")
        self._url = base.copy_with(raw_path=route.rstrip(b"/") + path.encode() + mark + query)
        self._headers = httpx.Headers(headers)
        self._seconds, self._env = endpoint.timeout_seconds, env
        self._proxy = _proxy(base, env)
        self._idle: list[httpx.AsyncHTTPTransport] = []

    async def post(self, content: bytes) -> Answer | Fault:
        transport = self._idle.pop() if self._idle else self._transport()
        try:
            async with asyncio.timeout(self._seconds):
                return await self._exchange(transport, content)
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
        self, transport: httpx.AsyncHTTPTransport, content: bytes
    ) -> Answer | Fault:
        limits = {"timeout": {"connect": _CONNECT_SECONDS}}
        request = httpx.Request(
            "POST", self._url, headers=self._headers, content=content, extensions=limits
        )
        response = await transport.handle_async_request(request)
        try:
            received = bytearray()
            async for chunk in response.aiter_bytes():
                received += chunk
                if len(received) > _LARGEST_REPLY:
                    return Fault("item", "the reply is over 32 MB", maybe_billed=True)
            return Answer(response.status_code, response.headers, bytes(received))
        finally:
            await response.aclose()

    def _transport(self) -> httpx.AsyncHTTPTransport:
        file = self._env.get("SSL_CERT_FILE") or self._env.get("REQUESTS_CA_BUNDLE")
        trust = _trust(self._url.scheme == "https", file, self._env.get("SSL_CERT_DIR"))
        try:
            return httpx.AsyncHTTPTransport(verify=trust, proxy=self._proxy)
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
def _trust(needed: bool, file: str | None, folder: str | None) -> ssl.SSLContext:
    """Loading the authorities is slow, so it is done once, and not at all for plain HTTP."""
    if not needed:
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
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
