"""A stand-in chat API that takes far less time a call than any client, and counts the calls."""

import asyncio
import json
import re
import threading
import time
from collections import Counter
from contextlib import suppress

from tests.support.models import Ask, completion, usual_score

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"


class QuickServer:
    """`models[name](ask)` returns a score or the reply's text, after `latency(ask)` seconds."""

    def __init__(self, latency=lambda ask: 0):
        self.models, self.latency = {}, latency
        self.reset()
        loop = asyncio.new_event_loop()
        listening = asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=1024)
        self._listener = loop.run_until_complete(listening)
        self.url = f"http://127.0.0.1:{self._listener.sockets[0].getsockname()[1]}/v1"
        threading.Thread(target=loop.run_forever, daemon=True).start()

    def reset(self):
        self.asks, self.most_at_once, self._open = [], 0, 0
        self._cpu_before = time.process_time()

    @property
    def calls(self):
        """How often each model was asked about each item."""
        return Counter((ask.model, ask.item) for ask in self.asks)

    @property
    def cpu_seconds(self):
        """Since the last reset. The rest of this process only waits while a tool runs."""
        return time.process_time() - self._cpu_before

    async def _serve(self, reader, writer):
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                body = json.loads(await reader.readexactly(int(_LENGTH.search(head)[1])))
                reply = await self._answer(body)
                writer.write(_HEAD % len(reply) + reply)
        writer.close()

    async def _answer(self, body):
        ask = Ask(body["model"], "\n".join(str(m["content"]) for m in body["messages"]), {})
        self.asks.append(ask)
        self._open += 1
        self.most_at_once = max(self.most_at_once, self._open)
        if seconds := self.latency(ask):
            await asyncio.sleep(seconds)
        self._open -= 1
        reply = self.models.get(ask.model, lambda ask: usual_score(ask.item))(ask)
        if not isinstance(reply, str):
            reply = json.dumps({"reason": "It answers the question.", "score": reply})
        return json.dumps(completion(reply, ask.model).body).encode()
