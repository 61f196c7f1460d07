"""The SQLite store: its cost over bare inserts, its size, and the time to resume."""

from functools import partial
from pathlib import Path
from time import perf_counter
from uuid import uuid4

from benchmarks.contender import Driver, Talk
from benchmarks.contenders import bare, ours
from benchmarks.report import Figure, Section, table
from benchmarks.scratch import scratch
from benchmarks.timing import Sampler, duration, interleave, ratio
from benchmarks.workload import CYCLE, Turn

TURNS = 1_000
SHORT, LONG = 100, 10_000
ROUNDS = 21
RESUMPTIONS = 45
# With `normal` only a checkpoint waits for the disk, so a batch must be long enough to have one.
BATCHES = {"full": CYCLE, "normal": 25 * CYCLE}


class WithIds(ours.OnSqlite):
    """Gives each message an id, which the store must remember with its answer."""

    async def conversation(self, id: str) -> Talk:
        chat = self.runtime.conversation(id)

        async def talk(turn: Turn) -> str:
            return (await chat.send(turn.text, id=str(uuid4()), transition_to=turn.moves_to)).text

        return talk


async def measure() -> Section:
    figures, rows = [], []
    with scratch() as folder:
        for synchronous in BATCHES:
            own, floor = await _turn_times(folder, synchronous)
            what = f"stored turn, `synchronous={synchronous}`"
            figures.append(
                Figure(f"{what}: time over bare inserts", ratio(own, floor), "at most", 2)
            )
            rows += [
                (what, duration(own)),
                (f"bare inserts, `synchronous={synchronous}`", duration(floor)),
            ]
        for what, kind in (("no message ids", ours.OnSqlite), ("a UUID on each message", WithIds)):
            size = await stored_bytes(kind, folder / f"{kind.__name__}.db", TURNS)
            figures.append(Figure(f"{TURNS:,} turns, {what}", size / 1000, "at most", 1000, " kB"))
        samplers = {turns: await resuming(folder / f"{turns}.db", turns) for turns in (SHORT, LONG)}
        times = await interleave(samplers, RESUMPTIONS)
    measure = f"resuming: time at {LONG:,} turns over time at {SHORT}"
    figures.append(Figure(measure, ratio(times[LONG], times[SHORT]), "at most", 1.5))
    rows += [(f"resuming at {turns:,} turns", duration(each)) for turns, each in times.items()]
    return Section(figures, table(("work", "time"), rows))


async def stored_bytes(kind: type[ours.OnSqlite], path: Path, turns: int) -> int:
    """Closing the store folds its log into the file."""
    async with kind(path, "normal") as contender:
        await (await Driver.start(contender)).advance_to(turns)
    return sum(file.stat().st_size for file in path.parent.glob(f"{path.name}*"))


async def resuming(path: Path, turns: int) -> Sampler:
    """Times a new runtime from opening the file to having the conversation's state.

    A turn follows each sample. It shows that the state was right, and it moves the conversation
    on, so that the samples fall at every distance from a snapshot.
    """
    await stored_bytes(ours.OnSqlite, path, turns)

    async def sample() -> float:
        nonlocal turns
        async with ours.OnSqlite(path, "normal") as contender:
            began = perf_counter()
            await contender.runtime.conversation("chat").kernel_state()
            seconds = perf_counter() - began
            await Driver(contender, await contender.conversation("chat"), turns).take(1)
        turns += 1
        return seconds

    return sample


async def _turn_times(folder: Path, synchronous: str) -> tuple[list[float], list[float]]:
    async with (
        ours.OnSqlite(folder / f"own-{synchronous}.db", synchronous) as own,
        bare.OnSqlite(folder / f"bare-{synchronous}.db", synchronous) as floor,
    ):
        samplers = {}
        for contender in (own, floor):
            driver = await Driver.start(contender)
            await driver.advance_to(TURNS)  # A commit is dearer until the log has stopped growing.
            samplers[contender] = partial(driver.take, BATCHES[synchronous], perf_counter)
        times = await interleave(samplers, ROUNDS)
    return times[own], times[floor]
