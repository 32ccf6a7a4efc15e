"""How many calls one endpoint is given at once: halved when it answers 429, then raised again."""

import asyncio
from collections import deque

_LEAST_GAIN = 0.1


class Throttle:
    def __init__(self, most: int) -> None:
        self._most, self._limit, self._busy = most, float(most), 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self.round = 0
        """Goes up with each cut, so that one burst of 429s counts once."""
        self.refusals = 0
        """Bursts since the last reply."""

    async def __aenter__(self) -> None:
        if not self._waiting and self._busy < int(self._limit):
            self._busy += 1
            return
        # A waiter is cancelled only along with all the others, so no place is handed back.
        self._waiting.append(turn := asyncio.get_running_loop().create_future())
        await turn

    async def __aexit__(self, *_: object) -> None:
        self._busy -= 1
        while self._waiting and self._busy < int(self._limit):
            if not (turn := self._waiting.popleft()).done():
                self._busy += 1
                turn.set_result(None)

    def answered(self) -> None:
        self.refusals = 0
        self._limit = min(self._most, self._limit + max(1 / self._limit, _LEAST_GAIN))

    def crowded(self, sent_in_round: int) -> None:
        if sent_in_round == self.round:
            self.round += 1
            self.refusals += 1
            self._limit = max(1.0, min(self._limit, self._busy) / 2)
