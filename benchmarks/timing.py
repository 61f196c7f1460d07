"""Interleaved samples, and their ratios."""

import gc
import random
import statistics
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

Clock = Callable[[], float]
Sampler = Callable[[], Awaitable[float]]
"""Does some work, and gives the seconds that it took."""

_Key = TypeVar("_Key")


class Ratio(NamedTuple):
    """The median of the rounds' ratios, between its quartiles."""

    low: float
    median: float
    high: float

    def __str__(self) -> str:
        return f"{number(self.median)} ({number(self.low)} to {number(self.high)})"


async def interleave(samplers: Mapping[_Key, Sampler], rounds: int) -> dict[_Key, list[float]]:
    """One sample of each in every round, in a new order, so that all meet the same noise."""
    samples: dict[_Key, list[float]] = {key: [] for key in samplers}
    order, dice = list(samplers), random.Random(0)
    # The collector stays on, but no one should pay for its walks through another's imports.
    gc.collect()
    gc.freeze()
    try:
        for _ in range(rounds):
            dice.shuffle(order)
            for key in order:
                samples[key].append(await samplers[key]())
    finally:
        gc.unfreeze()
    return samples


def ratio(above: Sequence[float], below: Sequence[float]) -> Ratio:
    each = [a / b for a, b in zip(above, below, strict=True)]
    return Ratio(*statistics.quantiles(each, n=4, method="inclusive"))


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def duration(samples: Sequence[float]) -> str:
    """Their median, in a unit that suits it."""
    seconds = statistics.median(samples)
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{number(seconds * scale)} {unit}"
