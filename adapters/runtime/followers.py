"""Callers who wait for a turn's outcome, and may watch it on the way."""

import asyncio
from collections import deque
from collections.abc import Iterable

from turnstep.adapters.errors import TurnError, TurnstepError
from turnstep.adapters.runtime.replies import Reply, TextDelta, Update, reply_to
from turnstep.effects import Entered, Mishap, Recorded, Say, TurnOutcome
from turnstep.kernel import Effect


class Follower:
    """Waits for the next outcome of the turn that event number `cause` asked for."""

    def __init__(self) -> None:
        self.cause = 0
        self.result: Reply | TurnstepError | None = None
        self._woken: asyncio.Future[None] | None = None

    async def reply(self) -> Reply:
        while self.result is None:
            await self._change()
        if isinstance(self.result, Reply):
            return self.result
        raise self.result

    def conclude(self, outcome: TurnOutcome, cause: BaseException | None = None) -> None:
        try:
            self.settle(reply_to(outcome))
        except TurnError as error:
            error.__cause__ = cause
            self.settle(error)

    def settle(self, result: Reply | TurnstepError) -> None:
        if self.result is None:
            self.result = result
            self._wake()

    def _change(self) -> asyncio.Future[None]:
        self._woken = asyncio.get_running_loop().create_future()
        return self._woken

    def _wake(self) -> None:
        if self._woken is not None and not self._woken.done():
            self._woken.set_result(None)


class Watcher(Follower):
    """A follower who also takes the turn's updates. Its text deltas join to the reply's text."""

    def __init__(self) -> None:
        super().__init__()
        self.caught_up = asyncio.Event()  # set while the caller has taken all that there is
        self._updates: deque[tuple[int, Update]] = deque()
        self._message = 0  # how many messages have been said
        self._streamed = False  # whether any of the next one has come in fragments
        self._taken: list[str] = []  # those of its fragments that the caller has had

    @property
    def heard(self) -> str:
        """What the caller has had of the message that is being written."""
        return "".join(self._taken).removeprefix("\n\n")

    async def next(self) -> Update:
        """The next update, and last of all the reply."""
        while not self._updates and self.result is None:
            self.caught_up.set()
            await self._change()
        if not self._updates:
            return await self.reply()
        message, update = self._updates.popleft()
        if isinstance(update, TextDelta) and message == self._message:
            self._taken.append(update.text)
        return update

    def fragment(self, text: str) -> None:
        gap = "\n\n" if self._message and not self._streamed else ""
        self._streamed = True
        self._put(TextDelta(gap + text))

    def show(self, effects: Iterable[Effect]) -> None:
        calls: list[Update] = []
        for effect in effects:
            if isinstance(effect, Say):
                self._said(effect.text)
            # A reply is recorded before its text is said, but its calls come after the text.
            while calls:
                self._put(calls.pop(0))
            if isinstance(effect, Recorded):
                calls += (*effect.message.calls, *effect.message.results)
            elif isinstance(effect, Entered | Mishap):
                self._put(effect)
        for update in calls:
            self._put(update)

    def settle(self, result: Reply | TurnstepError) -> None:
        super().settle(result)
        self.caught_up.set()

    def _said(self, text: str) -> None:
        if not self._streamed:
            self.fragment(text)
        self._message += 1
        self._streamed = False
        self._taken.clear()

    def _put(self, update: Update) -> None:
        if self.result is None:
            self._updates.append((self._message, update))
            self.caught_up.clear()
            self._wake()
