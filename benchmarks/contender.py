"""What a contender provides, and the driver that checks and times it."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from time import process_time
from typing import Any, Self

from benchmarks import workload
from benchmarks.timing import Clock, Sampler
from benchmarks.workload import CYCLE, FakeModel, Sent, Turn

BATCH_SECONDS = 0.01

Talk = Callable[[Turn], Awaitable[object]]
"""Takes one turn of one conversation, and gives the reply."""


class WrongResultError(Exception):
    """A benchmark did not do the work that it claims to time."""


def check(found: object, wanted: object, what: str) -> None:
    if found != wanted:
        raise WrongResultError(f"{what} is {found!r}, and should be {wanted!r}.")


class Contender(AsyncExitStack):
    """One library, set up in one way. It holds what its conversations can share."""

    name: str

    def __init__(self) -> None:
        super().__init__()
        self.model = FakeModel()

    def __str__(self) -> str:
        return self.name

    async def __aenter__(self) -> Self:
        await self.open()
        return self

    async def open(self) -> None:
        """Set up, and push on this stack whatever must be closed."""

    async def conversation(self, id: str) -> Talk:
        raise NotImplementedError

    def read(self, request: Any) -> Sent:
        """The library's own request, in the common form. This is never timed."""
        return [(each["role"], each["content"]) for each in request]

    def verify(self, number: int, reply: object) -> None:
        """Raise unless turn `number`, just taken, sent and gave what it should."""
        what = f"in turn {number} of {self.name}"
        check(self.read(self.model.request), workload.expected(number), f"The request {what}")
        check(reply, workload.turn(number).reply, f"The reply {what}")


class Driver:
    """Takes one conversation through the workload."""

    def __init__(self, contender: Contender, talk: Talk, taken: int = 0) -> None:
        self.contender = contender
        self.taken = taken
        self._talk = talk

    @classmethod
    async def start(cls, contender: Contender, id: str = "chat") -> Self:
        return cls(contender, await contender.conversation(id))

    async def take(self, count: int, clock: Clock = process_time) -> float:
        """Take `count` turns, check the last, and give the seconds that one took by `clock`."""
        turns = [workload.turn(self.taken + each) for each in range(count)]
        talk, model = self._talk, self.contender.model
        began = clock()
        for turn in turns:
            model.reply = turn.reply
            reply = await talk(turn)
        seconds = clock() - began
        self.taken += count
        self.contender.verify(self.taken - 1, reply)
        return seconds / count

    async def advance_to(self, turns: int) -> None:
        while self.taken < turns:
            await self.take(min(turns - self.taken, 50 * CYCLE))

    async def warm_up(self) -> None:
        """Fill the window and go round the phases, with every turn checked."""
        for _ in range(2 * CYCLE):
            await self.take(1)

    async def sampler(self, clock: Clock) -> Sampler:
        """Each sample is of whole rounds of the phases, and enough of them to time."""
        await self.warm_up()
        cycles = max(round(BATCH_SECONDS / (CYCLE * await self.take(CYCLE, clock))), 1)
        return lambda: self.take(cycles * CYCLE, clock)


@asynccontextmanager
async def samplers_of(
    contenders: Iterable[Contender], clock: Clock
) -> AsyncIterator[dict[Contender, Sampler]]:
    """Opens each contender, and warms up one conversation of it."""
    async with AsyncExitStack() as stack:
        drivers = [await Driver.start(await stack.enter_async_context(each)) for each in contenders]
        yield {driver.contender: await driver.sampler(clock) for driver in drivers}
