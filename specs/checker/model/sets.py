"""Sets of the model's states, as binary decision diagrams.

A state gives each `Variable` one of its values. A set of states is a Boolean function of those,
so "all of these 40 keys are set" takes 40 nodes, and not a list of 2**40 cases. `&`, `|` and `~`
are intersection, union and complement. A set that fixes every variable is called a point.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import reduce
from operator import and_, or_
from typing import Any, TypeAlias

from oxidd.bcdd import BCDDFunction, BCDDManager

States: TypeAlias = BCDDFunction

_MOST_NODES = 1 << 22  # about 100 MB. Past that, an operation raises `MemoryError`.
_CACHE_ENTRIES = 1 << 16


def within(states: States, others: States) -> bool:
    """Whether the one set is a subset of the other. The library's `<=` means something else."""
    return states.imp(others).valid()


def membership(point: States) -> Callable[[States], bool]:
    """A test of whether a set holds this point. For many sets it is far quicker than `within`."""
    bits = point.pick_cube()
    assert bits is not None

    def is_in(states: States) -> bool:
        while (number := states.node_var()) is not None:
            branch = states.cofactor_true() if bits[number] else states.cofactor_false()
            assert branch is not None
            states = branch
        return states.valid()

    return is_in


def intersection(sets: Iterable[States]) -> States:
    """Of one set or more. It is built from the bottom up, so that no part is copied twice."""
    return reduce(and_, sorted(sets, key=lambda each: each.node_level() or 0, reverse=True))


class Variable:
    """It holds one of its `values`, and at the start of a conversation the first.

    `cases` has the set of states for each value. `bits` is its diagram variables, joined by `&`.
    """

    __slots__ = ("bits", "cases", "label", "values")

    def __init__(
        self, label: Hashable, values: Sequence[Any], cases: Sequence[States], bits: States
    ) -> None:
        self.label, self.values, self.cases, self.bits = label, values, cases, bits

    def equals(self, value: object) -> States:
        return self.cases[self.values.index(value)]


class Space:
    """Makes variables. Diagrams stay small if related variables are made one after the other."""

    def __init__(self) -> None:
        self._manager = BCDDManager(_MOST_NODES, _CACHE_ENTRIES, 1)
        self._variables: dict[tuple[type, Hashable], Variable] = {}
        self._is_closed = False
        self.everything, self.nothing = self._manager.true(), self._manager.false()

    def variable(
        self, label: Hashable, values: Sequence[Any] = (False, True), *, lasts: bool = True
    ) -> Variable:
        """The variable with this label, which is made on first use.

        One that does not last is no part of a state, so no arc's sets may depend on it.
        """
        name = (type(label), label)  # To `==`, Slot("spent", "pay") is the flag ("spent", "pay").
        if name not in self._variables:
            assert not (lasts and self._is_closed), "The start would have no value for it."
            numbers = self._manager.add_vars((len(values) - 1).bit_length())
            bits = [self._manager.var(number) for number in numbers]
            cases = [
                self.all_of([bit if code >> at & 1 else ~bit for at, bit in enumerate(bits)])
                for code in range(len(values) - 1)
            ]
            cases.append(~self.any_of(cases))  # The last value takes the codes that are left.
            self._variables[name] = Variable(label, values, cases, self.all_of(bits))
        return self._variables[name]

    def start(self) -> States:
        """The point at which every variable has its first value. None is made afterwards."""
        self._is_closed = True
        return self.all_of([each.cases[0] for each in self._variables.values()])

    def all_of(self, sets: Iterable[States]) -> States:
        return intersection([self.everything, *sets])

    def any_of(self, sets: Iterable[States]) -> States:
        return reduce(or_, sets, self.nothing)

    def free_memory(self) -> None:
        self._manager.gc()
