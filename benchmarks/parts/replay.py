"""Replay of a journal file, beside bare `step` calls on the same events."""

import gc
import tracemalloc
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import process_time

from benchmarks.contender import Driver, check
from benchmarks.contenders import ours
from benchmarks.report import Figure, Section, table
from benchmarks.scratch import scratch
from benchmarks.timing import duration, interleave, ratio
from turnstep.adapters.replay import replay
from turnstep.kernel import State, initial_state, step

SHORT, LONG = 1_000, 10_000
ROUNDS = 21
LOOK_EVERY = 499  # events


async def measure() -> Section:
    with scratch() as folder:
        short, long = folder / "short.jsonl", folder / "long.jsonl"
        live = await record(short, SHORT)
        await record(long, LONG)
        times = await _times(short, live)
        held = {SHORT: _most_held(short), LONG: _most_held(long)}
    speed = ratio(times["bare `step` calls"], times["replay"])
    memory = f"replay: most memory held at {LONG:,} turns over that at {SHORT:,}"
    figures = [
        Figure("replay, decoding included: speed over bare `step` calls", speed, "at least", 0.5),
        Figure(memory, held[LONG] / held[SHORT], "at most", 1.1),
    ]
    rows = [(f"{what}, {SHORT:,} turns", duration(samples)) for what, samples in times.items()]
    rows += [
        (f"most memory held, {turns:,} turns", f"{held[turns] / 1000:.0f} kB") for turns in held
    ]
    return Section(figures, table(("work", "cost"), rows))


async def record(path: Path, turns: int) -> State:
    """Write the journal of a live conversation, and give the state that it ended in."""
    async with ours.Hosted() as hosted:
        await (await Driver.start(hosted)).advance_to(turns)
        lines = [line async for line in hosted.runtime.journals.export("chat")]
        path.write_text("\n".join(lines), encoding="utf-8")
        return await hosted.runtime.conversation("chat").kernel_state()


def replayed(path: Path) -> State:
    return deque(replay(path), maxlen=1)[0].state


async def _times(path: Path, live: State) -> dict[str, list[float]]:
    events = [each.event for each in replay(path)]

    def stepped() -> State:
        state = initial_state(live.spec)
        for event in events:
            state, _ = step(state, event)
        return state

    async def sample(work: Callable[[], State]) -> float:
        began = process_time()
        state = work()
        seconds = process_time() - began
        check(state, live, "The last state")
        return seconds

    works = {"bare `step` calls": stepped, "replay": partial(replayed, path)}
    return await interleave({name: partial(sample, work) for name, work in works.items()}, ROUNDS)


def _most_held(path: Path) -> int:
    """Each look follows a collection, which also empties the interpreter's lists of free tuples."""
    most = 0
    tracemalloc.start()
    try:
        for each in replay(path):
            if each.state.seq % LOOK_EVERY == 0:
                gc.collect()
                most = max(most, tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    return most
