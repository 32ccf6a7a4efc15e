"""The meter: a proxy on loopback, through which the team's own code calls its models.

Each execution of that code gets a throwaway key, which tells the meter whose calls are whose. The
calls then take the same path as any other: the budget, the retries and the journal.
"""

import asyncio
import json
import re
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial

from aiohttp import web

from adoptgate import digests
from adoptgate.config.endpoints import BUILT_IN, Endpoint, Price
from adoptgate.errors import Invalid, Problem
from adoptgate.providers import model_names
from adoptgate.providers.faults import Fault
from adoptgate.providers.messages import LLMConfig, Reply
from adoptgate.providers.prices import Pricing
from adoptgate.providers.proxied import (
    MALFORMED,
    VENDORS,
    Exchange,
    ProxiedRequest,
    ProxyClient,
    Route,
)
from adoptgate.providers.streams import EVENT_STREAM
from adoptgate.providers.transport import OnEvents
from adoptgate.runner.budget import DEFAULT_OUTPUT, RAISED_OUTPUT, CostTracker
from adoptgate.runner.execution import (
    ADDRESS_VARIABLES,
    KEY_VARIABLES,
    THROWAWAY_KEY,
    Execution,
    Timing,
)
from adoptgate.runner.executor import Executor, RunContext
from adoptgate.runner.journal import JournalRecord
from adoptgate.runner.retry import PendingRequest, RetryingClient, Stopped
from adoptgate.text import code, one_line
from adoptgate.trial.measurements import Series

LARGEST_REQUEST = 64 * 2**20
_MOST_CONFIRMED = 20

_NOT_FORWARDED = re.compile(
    r"host|connection|keep-alive|te|expect|upgrade|proxy-.*|content-length"
    r"|(accept|content|transfer)-encoding"
)
# These differ between two requests that ask for the same thing.
_NOT_COMPARED = re.compile(
    r"user-agent|x-stainless-.*|x-goog-api-client|idempotency-key|trace(parent|state)|baggage"
    r"|sentry-trace|x-datadog-.*|x-(client-)?request-id"
)
_ADDRESS = re.compile(
    rf"(/{THROWAWAY_KEY.pattern})?/(?P<vendor>openai|anthropic|google)(/v\d\w*)?(?P<path>/.*)"
)
_WITHOUT_THE_METER = "set `meter: false` under `model_swap`, in a pull request of its own"


class Meter:
    def __init__(self, context: RunContext, executor: Executor) -> None:
        self._context, self._executor = context, executor
        self._executions: dict[str, Execution] = {}
        self._clients: dict[tuple[str, str], RetryingClient] = {}
        self._allowances: dict[str, int] = {}
        self._asking: dict[tuple[Series, str], asyncio.Event] = {}
        executor.resources.push_async_callback(self._close)
        self._starting, self._origin = asyncio.Lock(), ""
        application = web.Application(client_max_size=LARGEST_REQUEST)
        application.router.add_route("*", "/{path:.*}", self._handle)
        self._server = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)

    @asynccontextmanager
    async def serving(self, execution: Execution) -> AsyncIterator[dict[str, str]]:
        """Gives the variables that lead the SDKs here. Raises `Stopped` if the run has halted."""
        async with self._starting:
            if not self._origin:
                await self._server.setup()
                await web.TCPSite(self._server, "127.0.0.1", 0, backlog=1024).start()
                self._origin = f"http://127.0.0.1:{self._server.addresses[0][1]}"
        self._executions[execution.key] = execution
        try:
            yield self._variables(execution)
            execution.gave_up |= bool(execution.in_flight)
            await asyncio.gather(*execution.in_flight)
            await _confirm_refusals(execution)
        finally:
            del self._executions[execution.key]
            for task in execution.in_flight:
                task.cancel()
            await asyncio.gather(*execution.in_flight, return_exceptions=True)
        if execution.unanswered:
            self._executor.cancellation.check()

    async def _close(self) -> None:
        if self._origin:
            await self._server.cleanup()

    def _variables(self, execution: Execution) -> dict[str, str]:
        endpoints = self._context.endpoints
        served = (endpoints[execution.endpoint_for(vendor)] for vendor in VENDORS.values())
        keys = [*KEY_VARIABLES, *(name for one in served for name in one.variables)]
        vendor = VENDORS[execution.llm.api] if execution.llm else "openai"
        # Code that was written for an endpoint without a key sends none, so the address has it.
        is_keyless = not endpoints[execution.endpoint_for(vendor)].key_env
        root = f"{self._origin}/{execution.key}" if is_keyless else self._origin
        return {
            **{name: f"{self._origin}/{path}" for name, path in ADDRESS_VARIABLES.items()},
            **dict.fromkeys([*keys, "ADOPTGATE_KEY"], execution.key),
            "ADOPTGATE_URL": f"{root}/{vendor}/{'v1beta' if vendor == 'google' else 'v1'}",
        }

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        given = THROWAWAY_KEY.findall(" ".join([request.raw_path, *request.headers.values()]))
        found = map(self._executions.get, given)
        if (execution := next(filter(None, found), None)) is None:
            return _error(401, "The meter takes only the key that it put in the environment.")
        execution.requests += 1
        if execution.is_control:
            return _error(404, "This run is a control, in which no model exists.")
        task = asyncio.create_task(self._answer(execution, request))
        execution.in_flight.add(task)
        task.add_done_callback(execution.in_flight.discard)
        return await task

    async def _answer(self, execution: Execution, request: web.BaseRequest) -> web.StreamResponse:
        stream = web.StreamResponse(headers={"Content-Type": EVENT_STREAM})

        async def pass_on(events: bytes) -> None:
            with suppress(ConnectionError):  # the reply is still read, since it is billed
                if request.transport:
                    await stream.prepare(request)
                    await stream.write(events)

        def fail(message: str) -> web.StreamResponse:
            if stream.prepared and request.transport:
                request.transport.close()  # or half a reply would look like a whole one
            return stream if stream.prepared else _error(503, message)

        try:
            llm, exchange = await self._read(execution, request, pass_on)
            outcome = await self._reply(execution, llm, exchange)
        except (ConnectionError, web.HTTPRequestEntityTooLarge):
            return _error(413, "The request was cut short, or is over 64 MB.")
        except (Problem, Stopped) as stop:
            self._executor.cancellation.cancel(stop if isinstance(stop, Problem) else None)
            execution.unanswered[""] = "the run was halted"
            return fail("adoptgate has halted this run.")
        except Exception:  # aiohttp logs it. What the code makes of it must not be a result.
            execution.unanswered[""] = "the meter had an internal error"
            raise
        if request.transport is None and not stream.prepared:
            execution.gave_up = True
        elif isinstance(outcome, Reply):  # the code acts only on a reply that reaches it
            execution.tool_calls += outcome.tool_calls
        if isinstance(outcome, Fault) and not _is_malformed(outcome):
            return fail(f"The provider gave no reply ({outcome.cause}).")
        if exchange.has_streamed:
            return stream
        if response := exchange.response:
            kind = {"Content-Type": response.headers.get("Content-Type", "application/json")}
            return web.Response(body=response.content, status=response.status, headers=kind)
        assert isinstance(outcome, Reply)
        is_json = outcome.text.lstrip().startswith(("{", "["))
        return web.Response(
            text=outcome.text, content_type="application/json" if is_json else EVENT_STREAM
        )

    async def _read(
        self, execution: Execution, request: web.BaseRequest, pass_on: OnEvents
    ) -> tuple[LLMConfig, Exchange]:
        if not (address := _ADDRESS.fullmatch(request.rel_url.raw_path)) or ".." in request.path:
            raise Invalid(
                "The code called an API that the meter does not serve, such as Vertex AI.",
                f"To let it call that directly, {_WITHOUT_THE_METER}.",
            )
        vendor, path, content = address["vendor"], address["path"], await request.read()
        name, own = execution.endpoint_for(vendor), execution.llm
        _check_not_redirected(vendor, name, self._context.endpoints[name], self._context.env)
        route = Route.of(vendor, request.method, path, content)
        api = "/".join(path.split("/")[:2])  # the rest may hold a case's text
        unpriced = api if route.kind == "unpriced" else route.tool_with_fees
        if unpriced and self._context.is_capped:
            raise Invalid(
                f"The code called {code(one_line(unpriced, 80))}, which the meter cannot price, "
                "so no budget could hold it.",
                f"Leave that call out of the tests, remove the budget, or {_WITHOUT_THE_METER}.",
            )
        is_own = own and (own.endpoint, own.model) == (name, route.model)
        llm = LLMConfig(
            endpoint=name,
            api=route.api,
            model=route.model,
            params=route.priced_settings,
            max_output_tokens=route.most_output,
            answers_as=own.answers_as if own and is_own else [model_names.ANY],
        )
        headers = {
            lower: value
            for header, value in request.headers.items()
            if not _NOT_FORWARDED.fullmatch(lower := header.lower()) and execution.key not in value
        }
        query = request.rel_url.without_query_params("key").raw_query_string
        exchange = Exchange(route, request.method, f"{path}?{query}", headers, content, pass_on)
        exchange.needs_limit = self._context.is_capped and not route.most_output
        return llm, exchange

    async def _reply(
        self, execution: Execution, llm: LLMConfig, exchange: Exchange
    ) -> Reply | Fault:
        """The nth copy of a request gets the nth reply, whichever side asks first."""
        compared = {n: v for n, v in exchange.headers.items() if not _NOT_COMPARED.fullmatch(n)}
        endpoint = self._context.endpoints[llm.endpoint]
        # Behind one address, a gateway may choose the provider by the key or by a header.
        where = [llm.endpoint, endpoint.url, endpoint.key_env, endpoint.headers, exchange.path]
        digest = digests.short([where, compared, digests.of_bytes(exchange.content)])
        copy = execution.number_copy(digest)
        slot = (execution.shares, f"{execution.case}:{digest}:{copy}")
        is_model_call = exchange.route.kind in ("generation", "embedding")
        while asked := self._asking.get(slot):
            await asked.wait()
        outcome: Reply | Fault
        if is_model_call and (record := next(self._context.journal.records(*slot), None)):
            outcome, execution.was_replayed = record.reply, True
        else:
            self._asking[slot] = asyncio.Event()
            try:
                outcome = await self._call(
                    execution, llm, exchange, slot if is_model_call else None
                )
            finally:
                self._asking.pop(slot).set()
        if is_model_call:
            execution.models.add(f"{llm.endpoint}/{model_names.storable(llm.model) or 'unnamed'}")
        if isinstance(outcome, Reply):
            if exchange.route.tool_with_fees:
                execution.costs.append(None)
                self._context.account.is_known = False
            elif exchange.route.kind != "free":
                execution.costs.append(self._context.pricing(llm).standard_cost(outcome.usage))
        elif not _is_malformed(outcome):
            execution.failed_copies[digest].append(copy)
            execution.unanswered[digest] = outcome.cause
        elif exchange.route.kind != "free":  # libraries probe for routes that a server may lack
            execution.refusals.append(outcome)
            without_client = replace(exchange, pass_on=_discard)
            again = partial(
                self._call, execution, llm, without_client, slot if is_model_call else None
            )
            execution.ask_again[digest] = again
        return outcome

    async def _call(
        self,
        execution: Execution,
        llm: LLMConfig,
        exchange: Exchange,
        slot: tuple[Series, str] | None,
    ) -> Reply | Fault:
        began, journal = time.monotonic(), self._context.journal

        def keep(reply: Reply, seconds: float) -> None:
            ended = time.monotonic()
            execution.timings.append(Timing(began, ended - seconds, ended))
            if slot:
                journal.add(*slot, JournalRecord(reply, ""))

        journal.prepare(execution.shares)
        client, request = self._client(llm, exchange.route), ProxiedRequest((), exchange=exchange)
        allowance = self._allowances.get(llm.use, RAISED_OUTPUT)
        outcome = await client.call(PendingRequest(request, keep, allowance))
        if _is_malformed(outcome) and exchange.needs_limit and allowance > DEFAULT_OUTPUT:
            # The limit that the meter added may be more than this model takes.
            outcome = await client.call(PendingRequest(request, keep, DEFAULT_OUTPUT))
            if isinstance(outcome, Reply):
                self._allowances[llm.use] = DEFAULT_OUTPUT
        return outcome

    def _client(self, llm: LLMConfig, route: Route) -> RetryingClient:
        key = (route.kind, repr(vars(llm)))
        if key not in self._clients:
            if route.kind != "free" and self._context.is_capped:
                name = model_names.storable(llm.model) or "unnamed"
                public = llm.model_copy(update={"model": name})
                self._context.check_prices([llm if self._context.pricing(llm).rates else public])
            client = self._executor.retrying(llm, ProxyClient)
            if route.kind == "free":
                free = Pricing(llm, client.endpoint, Price(input=0, output=0))
                client.costs = CostTracker(llm, free, client.costs.budget, ())
            self._clients[key] = client
        return self._clients[key]


async def _confirm_refusals(execution: Execution) -> None:
    """A provider's own trouble can look like a bad request. Unlike one, it passes.

    A refusal is free, and a reply is kept for the next run.
    """
    for digest, ask_again in [*execution.ask_again.items()][:_MOST_CONFIRMED]:
        if not (execution.unanswered or _is_malformed(await ask_again())):
            execution.unanswered[digest] = "the provider refused a request only for a while"


async def _discard(events: bytes) -> None:
    pass


def _is_malformed(outcome: Reply | Fault) -> bool:
    return isinstance(outcome, Fault) and outcome.cause.startswith(MALFORMED)


def _check_not_redirected(
    vendor: str, name: str, endpoint: Endpoint, env: Mapping[str, str]
) -> None:
    """A job that points an SDK at a gateway holds the gateway's key, not the vendor's."""
    if name != vendor or endpoint.url != BUILT_IN[vendor]["url"]:
        return
    for variable, path in ADDRESS_VARIABLES.items():
        address = env.get(variable, "").strip().rstrip("/")
        if path.startswith(vendor) and not endpoint.url.startswith(address):
            raise Invalid(
                f"{code(variable)} is set, but the meter would send these calls, and the key, to "
                f"{code(endpoint.url)}.",
                f"Give that address as the `url` of {code(vendor)} under `endpoints`, with its "
                "`key_env`.",
            )


def _error(status: int, message: str) -> web.Response:
    """In a shape that every SDK shows. They do not retry it: the meter already has."""
    error = {"type": "error", "error": {"type": "adoptgate", "code": status, "message": message}}
    headers = {"x-should-retry": "false"}
    return web.json_response(text=json.dumps(error), status=status, headers=headers)
