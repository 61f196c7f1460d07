"""A turn's updates as they happen."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Self

from turnstep.adapters.errors import StoreError, TurnstepError
from turnstep.adapters.runtime.followers import Watcher
from turnstep.adapters.runtime.replies import Reply, Update
from turnstep.adapters.runtime.session import Session
from turnstep.effects import CallModel
from turnstep.kernel import Interrupt, State, status
from turnstep.kernel.queries import retained

_LEFT = TurnstepError("The stream is closed.")


class Stream:
    """Text, tool calls, tool results, phase changes and mishaps, and last of all the `Reply`.

    The turn starts when the first update is asked for. To leave early, by `break`, `aclose` or
    cancellation, interrupts it, and of its last message only what was taken is recorded. If a
    variable holds the stream, `break` is not enough: use `async with`.
    """

    def __init__(self, begin: Callable[[Watcher], Awaitable[Session]]) -> None:
        self._begin = begin
        self._watcher = Watcher()
        self._session: Session | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._over = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Update:
        if self._over:
            raise StopAsyncIteration
        try:
            if self._session is None:
                self._loop = asyncio.get_running_loop()
                self._session = await self._begin(self._watcher)
            update = await self._watcher.next()
        except BaseException:
            self._leave()
            raise
        self._over = isinstance(update, Reply)
        return update

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        self._leave()
        if self._session is not None and self._session.leaving is not None:
            await asyncio.wait([self._session.leaving])

    def __del__(self) -> None:
        # `break` drops the last reference, and the interruption must be under way before the
        # caller's next request. An async generator would be closed only later.
        with suppress(RuntimeError):
            if asyncio.get_running_loop() is self._loop:
                self._leave()

    def _leave(self) -> None:
        session, watcher, was_over, self._over = self._session, self._watcher, self._over, True
        if was_over or isinstance(watcher.result, TurnstepError):
            return
        if session is None or session.dispatcher.closing:
            watcher.settle(_LEFT)
        else:
            session.leaving = asyncio.create_task(_interrupt(session, watcher))


async def _interrupt(session: Session, watcher: Watcher) -> None:
    try:
        with suppress(StoreError):  # The turn then runs to its end, which loses nothing.
            async with session.lock:
                while (event := _interruption(session.ledger.state, watcher)) is not None:
                    if await session.offer(event) is not False:
                        break
    finally:
        session.unfollow(watcher)
        watcher.settle(_LEFT)
        if session.leaving is asyncio.current_task():
            session.leaving = None


def _interruption(state: State, watcher: Watcher) -> Interrupt | None:
    """What cuts the watcher's own turn down to what was taken of it, and never another turn."""
    if status(state) == "busy" and state.progress.cause == watcher.cause:
        if any(isinstance(task, CallModel) for task in state.awaited):
            return Interrupt(watcher.heard(len(watcher.said)))
        return Interrupt(_heard_of_last(state, watcher))
    # A model may be quicker than the reader, and have finished the turn already.
    reply = watcher.result
    if status(state) == "idle" and isinstance(reply, Reply) and reply.turn == state.turn:
        heard = _heard_of_last(state, watcher)
        return None if heard is None else Interrupt(heard)
    return None


def _heard_of_last(state: State, watcher: Watcher) -> str | None:
    """None unless the assistant's last message is the watcher's, and was not taken whole."""
    texts = [message.text for message in retained(state) if message.role == "assistant"]
    if not watcher.said or texts[-1:] != watcher.said[-1:]:
        return None
    heard = watcher.heard(len(watcher.said) - 1)
    return None if heard == texts[-1] else heard
