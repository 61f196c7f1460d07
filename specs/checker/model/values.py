"""One value for each class of values that the tests of a key or an argument can tell apart.

A class that is missed would be a hole in every proof. So `candidates` has, for each type of JSON,
every value that a test names, one on each side of and between all the numbers, and one more.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from decimal import Context, Decimal
from itertools import pairwise, product
from math import ceil, floor, prod

from turnstep.effects import Json
from turnstep.kernel.spec.conditions import Comparison, In, Not, as_decimal, holds, operand

ABSENT = "\0absent"
"""Stands for a key that is not set."""

SOMETHING = "<something>"
"""A value that equals none that a condition names."""

SOMETHING_ELSE = "<something else>"

WORDS = "..."
"""Stands for any text, since the kernel decides nothing by what a text says."""

_MOST_CLASSES = 2_000
_EXACT = Context(prec=10_000)  # more digits than any number that can be stored


def verdict(test: Comparison, value: Json, *, in_call: bool) -> bool | None:
    """What a test against a constant makes of a value. None is undecided."""
    subject = test.key
    if isinstance(subject, str):
        return holds(test, {} if value is ABSENT else {subject: value}, {} if in_call else None)
    arguments = {} if value is ABSENT else {subject.name: value}
    return holds(test, {}, arguments) or (False if holds(Not(test), {}, arguments) else None)


def class_of(tests: Sequence[Comparison], value: Json) -> Hashable:
    """Text is the one kind of value that a test judges otherwise in a call."""
    modes = (False, True) if isinstance(value, str) else (False,)
    verdicts = [[verdict(test, value, in_call=mode) for test in tests] for mode in modes]
    return (*verdicts[0], *verdicts[-1])


def representatives(
    tests: Sequence[Comparison],
    values: Iterable[Json],
    is_better: Callable[[Json], bool] = lambda value: True,
) -> tuple[Json, ...]:
    """The first of each class, or the first for which `is_better` holds if there is one."""
    classes: dict[Hashable, list[Json]] = {}
    for value in values:
        classes.setdefault(class_of(tests, value), []).append(value)
    return tuple([next(filter(is_better, each), each[0]) for each in classes.values()])


def argument_classes(tests: Sequence[Comparison]) -> tuple[Json, ...]:
    """Whatever the parameter's type. A decimal one is compared as a `Decimal`."""
    return representatives(tests, [ABSENT, *candidates(tests, decimals=True)])


def candidates(tests: Sequence[Comparison], *, decimals: bool = False) -> list[Json]:
    """The plainest first, since the first of each class is the one that findings show."""
    named: list[Json] = []
    for test in tests:
        named += (
            test.values
            if isinstance(test, In) and isinstance(test.values, tuple)
            else [operand(test)]
        )
    named = [value for value in named if value is not None]
    other = SOMETHING
    while other in named or {other: 0} in named:
        other += "'"
    numbers = list(_numbers_around([0, 1, *named]))
    plain = [number for number in numbers if not isinstance(number, Decimal)]
    # Text may be read as a number, and a space makes it a text that no test names.
    spelt = [f"{padding}{number}" for padding in ("", " " * len(other)) for number in numbers]
    is_numeric = any(as_decimal(value) is not None for value in named)
    values = [*named, *plain * is_numeric, other, *plain, None, True, False, *spelt, {}, {other: 0}]
    values += map(as_decimal, numbers) if decimals else ()
    lists = [each for each in named if type(each) is list and any(type(t) is In for t in tests)]
    twins = [list(twin) for each in lists for twin in _twins(each, decimals)]
    return [*values, *_lists(tests, values), *twins]


def _numbers_around(values: Sequence[Json]) -> Iterator[int | float | Decimal]:
    # Text such as "1e999999" is only ever tested for equality, and is too large to count from.
    marks = {as_decimal(value) for value in values if not isinstance(value, str)}
    spelt = (as_decimal(value) for value in values if isinstance(value, str))
    marks |= {mark for mark in spelt if mark is not None and abs(mark.adjusted()) < 400}
    # A large float is compared as the whole number that it is, and not as the one that it spells.
    marks |= {Decimal(value) for value in values if isinstance(value, float) and abs(value) > 2**53}
    ordered = sorted(mark for mark in marks if mark is not None)
    for mark in ordered:
        yield from (
            floor(mark) + 1,
            ceil(mark) - 1,
            int(mark) if mark == int(mark) else float(mark),
        )
    for low, high in pairwise(ordered):
        middle = _EXACT.divide(_EXACT.add(low, high), 2)
        yield from (float(middle) if middle.adjusted() < 300 else middle, middle, low, high)


def _twins(items: list[Json], decimals: bool) -> Iterator[tuple[Json, ...]]:
    """The lists that equal this one, but that `In` can tell from it, such as [True] for [1]."""
    options = [
        [x for x in (item, True, False, 1, 0, as_decimal(item) if decimals else item) if x == item]
        for item in items
    ]
    options = [list({repr(x): x for x in each}.values()) for each in options]
    if prod(map(len, options)) > _MOST_CLASSES:
        raise MemoryError
    return product(*options)


def _lists(tests: Sequence[Comparison], elements: Sequence[Json]) -> list[Json]:
    """`In` judges a list by its elements, so lists are joined until no new class comes of it."""
    among = [test for test in tests if isinstance(test, In)]
    nested: list[Json] = [[]]
    singles = representatives(among, [[element] for element in (*elements, *nested)])
    found, newest = {class_of(among, each): each for each in singles}, list(singles)
    while newest := [
        found.setdefault(kind, one + other)
        for one, other in product(newest, singles)
        if (kind := class_of(among, one + other)) not in found
    ]:
        if len(found) > _MOST_CLASSES:
            raise MemoryError
    # With its elements repeated, a list is of the same class for `In`, and equals none named.
    longest = max([len(x) for x in map(operand, tests) if isinstance(x, list | tuple)], default=0)
    return [[], *found.values(), *(each * (longest + 1) for each in found.values())]
