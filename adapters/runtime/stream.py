"""A turn's updates as they happen."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Self

from turnstep.adapters.errors import StoreError
from turnstep.adapters.runtime.followers import Watcher
from turnstep.adapters.runtime.replies import Reply, Update
from turnstep.adapters.runtime.session import Session
from turnstep.effects import CallModel
from turnstep.kernel import Interrupt, status


class Stream:
    """Text, tool calls, tool results, phase changes and mishaps, and last of all the `Reply`.

    The turn starts when the first update is asked for. To leave early, by `break`, `aclose` or
    cancellation, interrupts it, and only the text that was taken is recorded.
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
        session, was_over, self._over = self._session, self._over, True
        if session is not None and not was_over and self._watcher.result is None:
            session.leaving = asyncio.create_task(_interrupt(session, self._watcher))


async def _interrupt(session: Session, watcher: Watcher) -> None:
    """Interrupt the watcher's own turn, if that is running, and never another."""
    try:
        with suppress(StoreError):  # The turn then runs to its end, which loses nothing.
            async with session.lock:
                while status(state := session.ledger.state) == "busy":
                    if state.progress.cause != watcher.cause:
                        break
                    writing = any(isinstance(task, CallModel) for task in state.awaited)
                    heard = watcher.heard if writing else None
                    if await session.offer(Interrupt(heard)) is not False:
                        break
    finally:
        session.unfollow(watcher)
        watcher.caught_up.set()
        if session.leaving is asyncio.current_task():
            session.leaving = None
