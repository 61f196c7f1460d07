"""Weighted choices on top of Hypothesis.

A deep state is reached only if most choices are ordinary ones. Each choice here shrinks towards
its first option, so the plainest goes first.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar

from hypothesis import strategies as st

_T = TypeVar("_T")


class Dice:
    def __init__(self, draw: st.DrawFn) -> None:
        self._draw = draw

    def below(self, sides: int) -> int:
        return self._draw(_die(sides))

    def chance(self, percent: int) -> bool:
        return self.below(100) >= 100 - percent

    def pick(self, options: Sequence[_T]) -> _T:
        return options[self.below(len(options))]

    def weighted(self, *options: tuple[int, _T]) -> _T:
        return self.pick([option for weight, option in options for _ in range(weight)])

    def some(self, options: Sequence[_T], percent: int) -> tuple[_T, ...]:
        """Each of the options with this chance, in their order."""
        return tuple(option for option in options if self.chance(percent))

    def maybe(self, percent: int, make: Callable[[], _T]) -> _T | None:
        return make() if self.chance(percent) else None


@cache
def _die(sides: int) -> st.SearchStrategy[int]:
    return st.sampled_from(range(sides))
