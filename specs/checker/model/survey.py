"""What can be read off a flow and its rules before any search."""

from collections.abc import Iterator, Sequence

from turnstep.effects import Json
from turnstep.kernel import Condition, Edge, FlowSpec, Has, PhaseSpec, ToolSpec
from turnstep.kernel.prompt.blocks import placeholders
from turnstep.kernel.spec.conditions import Arg, Comparison, Equals, In, Key, comparisons, operand
from turnstep.kernel.spec.layout import Offer, PhaseLayout
from turnstep.specs.checker.model.examples import Domain, fits
from turnstep.specs.checker.model.parameters import Parameter
from turnstep.specs.checker.model.values import (
    ABSENT,
    SOMETHING,
    SOMETHING_ELSE,
    argument_classes,
    candidates,
    class_of,
    representatives,
)
from turnstep.specs.rulebook import Rulebook

MOVING_ROLES = ("handler", "after_reply", "flow_after_reply")


class Survey:
    """The keys that matter, and who may write them.

    A key matters if a condition or a rule reads it. The kernel decides nothing by any other, so
    leaving those out loses no conversation.

    | attribute | holds |
    | --- | --- |
    | tests | for each key that matters, its tests against constants |
    | argument_tests | the same for each tool and parameter |
    | compared_with | for each tool and parameter, the keys that it is tested against |
    | pairs | the tests of one key against another |
    | values | for each key, one value of each class that its tests can tell apart |
    | local_values | the same for a key that is there, even if it holds None |
    | argument_values | the same for each tool and parameter |
    | reads | for each bag of local data, the keys that are read from it |
    | host_keys | the keys that the application may seed, or send with a signal |
    """

    def __init__(self, spec: FlowSpec, book: Rulebook) -> None:
        self.spec, self.book = spec, book
        self.tests: dict[str, list[Comparison]] = {}
        self.argument_tests: dict[tuple[str, str], list[Comparison]] = {}
        self.compared_with: dict[tuple[str, str], list[str]] = {}
        self.pairs: list[Comparison] = []
        self.reads: dict[str, set[str]] = {layout.bag: set() for layout in spec.layouts.values()}
        self._hints: dict[str, list[Json]] = {}
        self._domains: dict[str, Domain] = {}
        self._parameters: dict[int, tuple[ToolSpec, list[Parameter]]] = {}
        for layout in spec.layouts.values():
            for condition, offer in self._conditions(layout):
                for test in comparisons(condition):
                    self._note(test, bag_for(layout, offer), offer.tool if offer else None)
        self.local_values = {key: self._classes(key, self._choices(key)) for key in self.tests}
        self.values = {
            key: self._classes(key, [ABSENT, *(values if self._may_be_shared(key) else ())])
            for key, values in self.local_values.items()
        }
        self.argument_values = {at: argument_classes(t) for at, t in self.argument_tests.items()}

        # Code with no sets= does not count here. If it did, to declare less would prove more.
        declared = {*spec.subflow_named, *(k for sets in self._declarations() for k in sets or ())}
        supplied = book.host.sets
        self.host_keys = tuple(
            [k for k in self.values if (k not in declared if supplied is None else k in supplied)]
        )

    def writable(self, sets: tuple[str, ...] | None) -> tuple[str, ...]:
        """The keys that matter, of those that code with this declaration may write."""
        return tuple(self.values if sets is None else [k for k in sets if k in self.values])

    def is_local(self, key: str, bag: str) -> bool:
        """Whether the key may be in this bag, and would be read there."""
        allowed = self.spec.local_keys
        may_be = allowed is None or key in allowed or key in self.spec.subflow_named
        return may_be and key in self.reads[bag]

    def are_alike(self, key: str, one: Json, other: Json) -> bool:
        return class_of(self.tests[key], one) == class_of(self.tests[key], other)

    def domain(self, key: str) -> Domain:
        """The values that the flow's `state_type` admits for a key."""
        if key not in self._domains:
            root = self.spec.state_schema or {}
            self._domains[key] = Domain(root.get("properties", {}).get(key, {}), root)
        return self._domains[key]

    def can_store(self, key: str, value: Json) -> bool:
        is_free = self.spec.state_schema is None or key in self.spec.subflow_named
        return is_free or value is ABSENT or self.domain(key).admits(value)

    def other_value(self, key: str, used: Sequence[Json]) -> Json:
        """One that the key may hold and that is none of those, or else `ABSENT`."""
        values = (*self.domain(key).like([SOMETHING_ELSE]), *self.domain(key).examples)
        return next((value for value in values if value not in used), ABSENT)

    def parameters(self, tool: ToolSpec) -> list[Parameter]:
        """They are kept by the tool's identity, as one name may have another schema elsewhere."""
        if id(tool) not in self._parameters:
            names = dict.fromkeys([*tool.parameters, *tool.schema.parameters.get("required", ())])
            tests = self.argument_tests
            made = [Parameter(tool, name, tests.get((tool.name, name), [])) for name in names]
            self._parameters[id(tool)] = tool, made
        return self._parameters[id(tool)][1]

    def subflow_of(self, phase: str) -> str:
        """The name of the sub-flow that a phase is part of, or "" if of none."""
        member = self.spec.layouts[phase].member
        return member.name if member.is_subflow else ""

    def phases_of(self, subflow: str) -> list[str]:
        return [name for name in self.spec.layouts if self.subflow_of(name) == subflow]

    def signals_in(self, layout: PhaseLayout) -> list[str]:
        """Those that the application may send, and that would fire an edge of this phase."""
        names, sent = filter(None, map(signal_of, layout.edges)), self.book.host.signals
        return [name for name in dict.fromkeys(names) if sent is None or name in sent]

    def handler_targets(self, phase: PhaseSpec) -> tuple[str, ...]:
        """Code names a phase within its own flow, so it cannot reach another of the team."""
        if phase.goes_to is not None:
            return phase.goes_to
        return tuple([each.name for each in self.spec.phases if phase.member in ("", each.member)])

    def onward(self, phase: str) -> set[str]:
        """Where a phase may lead, but for going back."""
        layout = self.spec.layouts[phase]
        called = {target for offer in layout.offers.values() for target in targets_of(offer)}
        return called | self.free_moves(layout) | {edge.target for edge in layout.edges}

    def free_moves(self, layout: PhaseLayout) -> set[str]:
        """Where a phase may lead without a model call."""
        targets = {edge.target for edge in layout.automatic}
        if any(role in MOVING_ROLES for role in layout.phase.code):
            targets.update(self.handler_targets(layout.phase))
        return targets

    def _may_be_shared(self, key: str) -> bool:
        """With a `state_type`, only a phase's own data may hold a key that it does not declare."""
        root = self.spec.state_schema
        return root is None or key in root.get("properties", {})

    def _declarations(self) -> Iterator[tuple[str, ...] | None]:
        """The `sets` of all the flow's code."""
        yield from (tool.sets for tool in self.spec.tools)
        for phase in self.spec.phases:
            yield from [phase.sets] if phase.code else []
            yield from (action.sets for action in phase.actions)

    def _conditions(self, layout: PhaseLayout) -> Iterator[tuple[Condition | None, Offer | None]]:
        """Each that is judged in this phase, with the tool that it is about, if any."""
        for offer in layout.offers.values():
            if offer.tool is not None:
                yield from ((offer.tool.when, offer), (offer.tool.allow, offer))
                yield from ((Has(key), offer) for key in keys_asked_about(offer.tool))
        yield from ((edge.when, None) for edge in layout.edges)
        for watch in self.book.watches:
            kind, name = watch.trigger
            if kind == "changed":
                yield Has(name), None
            elif kind == "entered" and name == layout.phase.name:
                yield watch.needs, None
            elif kind == "started" and name in layout.offers and layout.offers[name].tool:
                yield watch.needs, layout.offers[name]
        yield from ((each, None) for rule in self.book.predicates for each in rule.reads)

    def _note(self, test: Comparison, bag: str | None, tool: ToolSpec | None) -> None:
        subject, other = test.key, operand(test)
        if isinstance(subject, Arg):
            assert tool is not None
            known = self.argument_tests.setdefault((tool.name, subject.name), [Has(subject)])
        else:
            known = self.tests.setdefault(subject, [Has(subject)])
            self.reads.get(bag or "", set()).add(subject)
        if isinstance(other, Key):
            self._note(Has(other.name), bag, tool)
            self._note_tie(test, other.name, tool)
        elif repr(test) not in map(repr, known):  # To `==`, a test against 1 is one against True.
            known.append(test)

    def _note_tie(self, test: Comparison, other: str, tool: ToolSpec | None) -> None:
        """Suggest values with which the two sides can be compared at all."""
        subject = test.key
        likely: list[Json] = [SOMETHING] if isinstance(test, Equals | In) else [100]
        if isinstance(subject, str):
            self.pairs += [test] * (test not in self.pairs)
            self._hints.setdefault(subject, []).extend(likely)
        elif tool is not None:
            self.compared_with.setdefault((tool.name, subject.name), []).append(other)
            if isinstance(test, Equals | In):
                likely = Parameter(tool, subject.name, []).domain.examples[:2]
        if isinstance(test, In):
            likely = [[x for each in likely for x in (each if type(each) is list else [each])]]
        self._hints.setdefault(other, []).extend(likely)

    def _choices(self, key: str) -> list[Json]:
        values = [*self._hints.get(key, ()), *candidates(self.tests[key])]
        root = self.spec.state_schema or {}
        if not isinstance(schema := root.get("properties", {}).get(key), dict):
            return values
        # The kernel refuses a value of another type, and the candidates cover each type alone.
        is_typed = "type" in schema and key not in self.spec.subflow_named
        values += [*self.domain(key).like(values), *self.domain(key).examples]
        return [x for x in values if not is_typed or fits(x, {"type": schema["type"]}, {})]

    def _classes(self, key: str, values: list[Json]) -> tuple[Json, ...]:
        admits = self.domain(key).admits
        return representatives(self.tests[key], values, lambda x: x is ABSENT or admits(x))


def targets_of(offer: Offer) -> tuple[str, ...]:
    """Where a call may lead, but for going back."""
    own = offer.tool.goes_to if offer.tool else (offer.target,) if offer.target else ()
    return tuple(dict.fromkeys([*own, *(edge.target for edge in offer.edges)]))


def bag_for(layout: PhaseLayout, offer: Offer | None) -> str | None:
    """The local data that a tool sees. A form sees none."""
    return None if offer is not None and offer.form is not None else layout.bag


def keys_asked_about(tool: ToolSpec) -> list[str]:
    """The keys without which its question cannot be put."""
    names = placeholders(tool.confirm) if isinstance(tool.confirm, str) else []
    return [name for name in names if name not in tool.parameters]


def signal_of(edge: Edge) -> str | None:
    return edge.on or edge.signal
