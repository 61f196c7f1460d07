"""Finding arguments and stored values that meet some conditions together.

It is a plain backtracking search. Each unknown takes its values from a small pool, which may
depend on the values before it: for `Below(Arg("euros"), Key("limit"))` the pool of `limit` has the
numbers next to `euros`. The kernel's own `holds` judges each test once both its sides are known.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from turnstep.effects import Data, Json
from turnstep.kernel import Condition, ToolSpec
from turnstep.kernel.spec.conditions import Arg, Both, Either, Key, Not, as_decimal, holds, operand
from turnstep.specs.checker.model.values import ABSENT, SOMETHING_ELSE

_MOST_TRIED = 3_000

Unknown: TypeAlias = Arg | str
"""An argument, or a key."""


class Values(NamedTuple):
    data: Data
    arguments: Data

    def given(self, unknown: Unknown, value: Json) -> "Values":
        if isinstance(unknown, str):
            return Values(self.data | {unknown: value}, self.arguments)
        more = {} if value is ABSENT else {unknown.name: value}
        return Values(self.data, self.arguments | more)


Pool: TypeAlias = Callable[[Values], Iterable[Json]]


class Demand(NamedTuple):
    """That a condition holds, or that it does not."""

    condition: Condition
    holds: bool = True


def solutions(
    tool: ToolSpec, data: Data, pools: Mapping[Unknown, Pool], demands: Sequence[Demand]
) -> Iterator[Values]:
    """In the order of the pools. It gives up after a while, so to find none proves nothing."""
    tries_left = _MOST_TRIED

    def extend(values: Values, unknowns: Sequence[Unknown]) -> Iterator[Values]:
        nonlocal tries_left
        typed = Values(values.data, tool.typed(values.arguments))
        if any(_outlook(each.condition, typed, unknowns) is (not each.holds) for each in demands):
            return
        if not unknowns:
            yield values
            return
        for value in pools[unknowns[0]](values):
            if (tries_left := tries_left - 1) < 0:
                return
            yield from extend(values.given(unknowns[0], value), unknowns[1:])

    return extend(Values(data, {}), list(pools))


def near(value: Json) -> Iterator[Json]:
    """Values that equal this one, are in it, hold it, or just miss it."""
    yield from (value, [value])
    if isinstance(value, list | dict):
        yield from (*value, *([each] for each in value))
    elif (number := as_decimal(value)) is not None:
        yield from (int(number) - 1, int(number) + 1, [int(number) + 1])
    yield from (SOMETHING_ELSE, [SOMETHING_ELSE], [])


def _outlook(
    condition: Condition, values: Values, unknowns: Collection[Unknown], *, negated: bool = False
) -> bool | None:
    """Whether it holds, or None if that may still depend on the unknowns."""
    match condition:
        case Not(inner):
            return _outlook(inner, values, unknowns, negated=not negated)
        case Both(left, right) | Either(left, right):
            sides = [_outlook(each, values, unknowns, negated=negated) for each in (left, right)]
            decisive = isinstance(condition, Either) != negated
            return decisive if decisive in sides else None if None in sides else not decisive
    other = operand(condition)
    if condition.key in unknowns or (isinstance(other, Key) and other.name in unknowns):
        return None
    return holds(Not(condition) if negated else condition, values.data, values.arguments)
