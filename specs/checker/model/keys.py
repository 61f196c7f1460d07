"""A conversation's data as variables, and the set of states in which a condition holds.

A key's variable holds the class of its value, so the kernel's own `holds` can judge each test
against a constant. An argument is the same, but lasts only while one call is judged.

A test against `Key(...)` ties two values together. It gets a variable of its own, which takes any
verdict whenever either is written. That forgets what one such test implies of another: from a < b
and b < 5 it does not follow here that a < 5. So it can only allow too much.
"""

from collections.abc import Iterable, Iterator
from types import EllipsisType
from typing import NamedTuple

from turnstep.effects import Json
from turnstep.kernel import Above, Below, Condition, Has, ToolSpec
from turnstep.kernel.spec.conditions import Arg, Both, Comparison, Either, Key, Not, operand
from turnstep.specs.checker.model.sets import Space, States, Variable
from turnstep.specs.checker.model.survey import Survey
from turnstep.specs.checker.model.values import ABSENT, class_of, verdict

Truth = tuple[States, States]
"""Where a condition is true, and where it is false. Anywhere else it is undecided."""


class Slot(NamedTuple):
    """The label of a key's variable: in this bag of local data, or else in the flow's."""

    key: str
    bag: str | None = None


class Keys:
    def __init__(self, space: Space, survey: Survey) -> None:
        self._space, self._survey = space, survey
        self._slots: dict[str, dict[str | None, Variable]] = {}
        self._ties: dict[str, dict[Variable, None]] = {}
        self._of_a_call: dict[Variable, None] = {}

    def slots(self, key: str) -> dict[str | None, Variable]:
        """All the variables of a key, by bag. They are made together, to stay side by side."""
        survey, variable = self._survey, self._space.variable
        if key not in self._slots and key in survey.values:
            # In local data even None hides the flow's value, so ABSENT is a class apart.
            own = (ABSENT, *survey.local_values[key])
            bags = [bag for bag in survey.reads if survey.is_local(key, bag)]
            self._slots[key] = {None: variable(Slot(key), survey.values[key])}
            self._slots[key] |= {bag: variable(Slot(key, bag), own) for bag in bags}
        return self._slots.get(key, {})

    def make_the_rest(self) -> None:
        """Every variable must be there before the first arc that writes is added."""
        for key in self._survey.values:
            self.slots(key)
        for test in self._survey.pairs:
            for bag in (None, *self._survey.reads):
                self._truth(test, bag, None)

    def written(self, keys: Iterable[str], *bags: str) -> tuple[Variable, ...]:
        """What changes when these keys are written: in these bags, or else in the flow's data."""
        changed: dict[Variable, None] = {}
        for key in keys:
            if slots := [self.slots(key)[bag] for bag in bags or [None] if bag in self.slots(key)]:
                changed |= dict.fromkeys(slots) | self._ties.get(key, {})
        return tuple(changed)

    def unset(self, keys: Iterable[str], bag: str | None) -> list[tuple[Variable, object]]:
        """The assignments that take these keys out of the flow's data, and out of a bag."""
        slots = [self.slots(key).get(each) for key in keys for each in dict.fromkeys((None, bag))]
        return [(slot, ABSENT) for slot in slots if slot is not None]

    def all_set(self, keys: Iterable[str]) -> States:
        """In the flow's data, as far as they matter."""
        return self._space.all_of([self.where(Has(key), None) for key in keys if self.slots(key)])

    def like(self, key: str, value: Json | EllipsisType, bag: str) -> States:
        """The states in which the bag has the key, with a value of this class or else of any."""
        if (slot := self.slots(key).get(bag)) is None:
            return self._space.everything
        cases = zip(slot.values[1:], slot.cases[1:], strict=True)
        return self._space.any_of(
            [
                case
                for other, case in cases
                if other is not None and (value is ... or self._survey.are_alike(key, value, other))
            ]
        )

    def scopes(self) -> Iterator[States]:
        """Ever more states: with no key in local data, with just one, with any, and then all.

        Only the last has values that the flow's `state_type` refuses.
        """
        unused = {
            key: self._space.all_of([slot.cases[0] for bag, slot in slots.items() if bag])
            for key, slots in self._slots.items()
            if len(slots) > 1 and key not in self._survey.spec.subflow_named
        }
        storable = self._storable()
        for used in (None, *unused) if unused else ():
            yield storable & self._space.all_of([unused[k] for k in reversed(unused) if k != used])
        if not storable.valid():
            yield storable
        yield self._space.everything

    def where(self, condition: Condition | None, bag: str | None) -> States:
        """The states in which a condition holds, on this bag over the flow's data."""
        return self._space.everything if condition is None else self._truth(condition, bag, None)[0]

    def with_some_arguments(
        self,
        tool: ToolSpec,
        bag: str | None,
        *,
        but_not: Condition | None = None,
        among: States | None = None,
    ) -> States:
        """The states in which some arguments meet the tool's `allow`, and fail `but_not`."""
        states = self._space.everything if among is None else among
        if tool.allow is not None:
            states &= self.in_call(tool.allow, bag, tool)
        if but_not is not None:
            states &= ~self.in_call(but_not, bag, tool)
        return states.exists(self._space.all_of([each.bits for each in self._of_a_call]))

    def in_call(self, condition: Condition, bag: str | None, tool: ToolSpec) -> States:
        """The states and the arguments for which a condition holds."""
        return self._truth(condition, bag, tool.name)[0]

    def well_typed(self, tool: ToolSpec) -> States:
        """The classes of arguments that have a value known to fit the schema. For plans alone."""
        sets = []
        for parameter in (each for each in self._survey.parameters(tool) if each.tests):
            known = set(map(parameter.class_of, parameter.choices))
            argument = self._argument(tool.name, Arg(parameter.name))
            cases = zip(argument.values, argument.cases, strict=True)
            fitting = [case for x, case in cases if class_of(parameter.tests, x) in known]
            sets.append(self._space.any_of(fitting))
        return self._space.all_of(sets)

    def passing(self, test: Comparison, slot: Variable, *, in_call: bool = False) -> Truth:
        """The truth of a test against a constant, by the value of one variable."""
        verdicts = [verdict(test, value, in_call=in_call) for value in slot.values]
        cases = list(zip(verdicts, slot.cases, strict=True))
        true, false = ([case for each, case in cases if each is side] for side in (True, False))
        return self._space.any_of(true), self._space.any_of(false)

    def _storable(self) -> States:
        refused = [
            case
            for key, slots in self._slots.items()
            for slot in slots.values()
            for value, case in zip(slot.values, slot.cases, strict=True)
            if not self._survey.can_store(key, value)
        ]
        return ~self._space.any_of(reversed(refused))

    def _argument(self, tool: str, subject: Arg) -> Variable:
        values = self._survey.argument_values[tool, subject.name]
        argument = self._space.variable((tool, subject), values, lasts=False)
        self._of_a_call[argument] = None
        return argument

    def _truth(self, condition: Condition, bag: str | None, tool: str | None) -> Truth:
        match condition:
            case Not(inner):
                return self._truth(inner, bag, tool)[::-1]
            case Both(left, right) | Either(left, right):
                (a, not_a), (b, not_b) = self._truth(left, bag, tool), self._truth(right, bag, tool)
                return (a & b, not_a | not_b) if type(condition) is Both else (a | b, not_a & not_b)
        if isinstance(other := operand(condition), Key):
            return self._tie(condition, other.name, bag, tool)
        if isinstance(subject := condition.key, Arg):
            return self.passing(condition, self._argument(tool or "", subject), in_call=True)
        slots = self.slots(subject)
        shared = self.passing(condition, slots[None], in_call=tool is not None)
        if bag is None or (slot := slots.get(bag)) is None:
            return shared
        own = self.passing(condition, slot, in_call=tool is not None)
        return slot.cases[0].ite(shared[0], own[0]), slot.cases[0].ite(shared[1], own[1])

    def _tie(self, test: Comparison, other: str, bag: str | None, tool: str | None) -> Truth:
        """`Above` and `Below` share a variable, which holds the sign of the difference."""
        subject, is_order = test.key, isinstance(test, Above | Below)
        both_set = self._truth(Has(subject), bag, tool)[0] & self._truth(Has(other), bag, tool)[0]
        kind, values = ("order", (None, -1, 0, 1)) if is_order else (type(test), (None, 0, 1))
        if isinstance(subject, Arg):
            tie = self._space.variable((kind, tool, subject, other), values, lasts=False)
            self._of_a_call[tie] = None
        else:
            view = bag if bag in self.slots(subject) or bag in self.slots(other) else None
            tie = self._space.variable((kind, view, subject, other), values)
            for key in (subject, other):
                self._ties.setdefault(key, {})[tie] = None
        true = tie.equals(-1 if isinstance(test, Below) else 1)
        return both_set & true, both_set & ~true & ~tie.equals(None)
