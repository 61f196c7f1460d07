"""A timeout that costs nothing when the work never has to wait."""

import asyncio
import types
from collections.abc import Awaitable, Generator
from typing import Any, TypeVar

T = TypeVar("T")


async def within(seconds: float, work: Awaitable[T]) -> T:
    """Like `asyncio.timeout`, but the timer is set only once the work first waits.

    No timer could fire before that, and setting one costs more than all of an instant reply.
    """
    steps = work.__await__()
    try:
        waits_for = steps.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    async with asyncio.timeout(seconds):
        return await _resume(steps, waits_for)


@types.coroutine
def _resume(steps: Generator[Any, Any, T], waits_for: object) -> Generator[Any, Any, T]:
    """`yield from steps`, for steps that have begun."""
    try:
        while True:
            try:
                yield waits_for
            except BaseException as error:
                waits_for = steps.throw(error)
            else:
                waits_for = steps.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
