"""The breadth-first search over `step`, and the graph that it leaves."""

from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from turnstep.effects import Data, Entered, Rejected
from turnstep.kernel import Done, Event, Failed, State, Step, initial_state, step
from turnstep.specs.checker.abstraction import Abstraction
from turnstep.specs.checker.choices import Choice, choices
from turnstep.specs.checker.survey import Survey
from turnstep.specs.checker.values import UNKNOWN, assigned
from turnstep.specs.invariants.audit import violations
from turnstep.specs.invariants.observed import Observed, Violation
from turnstep.specs.rulebook import Bits
from turnstep.specs.rules import Watch

NESTED_DIGRESSIONS = 2

_STEPS_PER_STATE = 20
"""Bounds the work too, since very many steps can lead to the same few states."""

# What costs about as much as one plain step: a long step's effects, or sharing known arcs.
_EFFECTS_PER_STEP = 6
_ARCS_PER_STEP = 20

Progress = Callable[[int], None]


class Arc(NamedTuple):
    """One step. Its `target` is None where the search goes no further.

    `picks` are the values that unknown keys turned out to have. `allowance` is how many
    transitions the turn had left, if it ran out of them. `waits` are the kinds of task it leaves.
    """

    choice: Choice
    picks: Data
    allowance: int | None
    target: int | None
    entered: tuple[Entered, ...]
    waits: tuple[type, ...]
    broken: tuple[Watch | Violation, ...]


@dataclass
class Graph:
    """Nodes are numbered from 0, the conversation that has not started.

    `states` has the first state that was found for each, and `arcs` those that leave it. `moves`
    has the data with which each pair of phases was moved between. The values of the `loose` keys
    were not followed from phase to phase.
    """

    loose: Collection[str] = ()
    states: list[State] = field(default_factory=list)
    bits: list[Bits] = field(default_factory=list)
    arcs: list[list[Arc]] = field(default_factory=list)
    moves: dict[Entered, list[Data]] = field(default_factory=dict)
    complete: bool = True
    cut_digressions: bool = False


class _OutOfBudget(Exception):
    pass


def search(
    survey: Survey, budget: int, loose: Collection[str] = (), on_progress: Progress | None = None
) -> Graph:
    """Visit every state of the flow, or the first `budget` of them."""
    return _Search(survey, budget, loose).run(on_progress)


def with_allowance(state: State, allowance: int) -> State:
    used = max(state.spec.limits.transitions - allowance, 0)
    return replace(state, progress=replace(state.progress, transitions=used))


def entries(taken: Step) -> tuple[Entered, ...]:
    return tuple([effect for effect in taken.effects if type(effect) is Entered])


def _holding(state: State, values: Data) -> State:
    return replace(state, data=assigned(state.data, values)) if values else state


class _Search:
    def __init__(self, survey: Survey, budget: int, loose: Collection[str]) -> None:
        self.survey = survey
        self.budget = budget
        self.abstraction = Abstraction(survey, loose)
        self.graph = Graph(loose)
        self.steps = 0
        self.nodes: dict[Hashable, int] = {}
        self.audited: set[Hashable] = set()
        self.after_writes: dict[Hashable, list[Arc]] = {}

    def run(self, on_progress: Progress | None) -> Graph:
        graph = self.graph
        self._node(initial_state(self.survey.spec), self.survey.book.blank)
        try:
            # The lists grow as nodes are found, and so are the queue.
            for node, state in enumerate(graph.states):
                for choice in choices(state, self.survey):
                    for arc in self._follow(state, graph.bits[node], choice):
                        graph.arcs[node].append(arc)
                if on_progress is not None and node % 250 == 249:
                    on_progress(len(graph.states))
        except _OutOfBudget:
            graph.complete = False
        return graph

    def _follow(self, state: State, bits: Bits, choice: Choice) -> Iterator[Arc]:
        if not choice.writes:
            yield from self._arcs(state, bits, choice)
            return
        # States that differ only in what is overwritten go on alike.
        state = replace(state, data=state.data | dict.fromkeys(choice.writes, UNKNOWN))
        key = (self.abstraction.key(state), bits, msgspec.json.encode(choice.event))
        if key in self.after_writes:
            self._spend(len(self.after_writes[key]) // _ARCS_PER_STEP)
            yield from self.after_writes[key]
            return
        arcs = self.after_writes[key] = []
        for arc in self._arcs(state, bits, choice):
            arcs.append(arc)
            yield arc

    def _arcs(self, state: State, bits: Bits, choice: Choice) -> Iterator[Arc]:
        # No condition is read until the last call of a reply has its answer.
        gathering = len(state.awaited) > 1 and isinstance(choice.event, Done | Failed)
        here = self._unknown(state, [state.phase] if state.phase and not gathering else [])
        event = choice.event_in(state)
        stopped: set[tuple[int, str]] = set()
        for picks, before, taken in self._resolved(state, event, here, {}):
            yield self._arc(before, bits, choice, picks, None, taken)
            for allowance, read in self._stops(before, picks, taken):
                if (stop := (allowance, repr(read))) not in stopped:
                    stopped.add(stop)
                    short = with_allowance(_holding(state, read), allowance)
                    yield self._arc(short, bits, choice, read, allowance, self._step(short, event))

    def _stops(self, before: State, picks: Data, taken: Step) -> Iterator[tuple[int, Data]]:
        """After how many transitions the limit could end this step, and the picks read by then."""
        if not self.survey.may_run_out or not before.awaited or before.progress.transitions:
            return
        phases = [entry.phase for entry in entries(taken)]
        keys = set(self.survey.reads.get(before.phase or "", ()))
        for allowance in range(len(phases) + (taken.state.progress.checkpoint is not None)):
            for phase in phases[allowance : allowance + 1]:
                keys.update(self.survey.reads[phase])
            yield allowance, {key: value for key, value in picks.items() if key in keys}

    def _resolved(
        self, state: State, event: Event, keys: list[str], picks: Data
    ) -> Iterator[tuple[Data, State, Step]]:
        """Take the step for each value of these keys, and of any more that it turns out to read."""
        for values in product(*[self.survey.values[key] for key in keys]):
            new = dict(zip(keys, values, strict=True))
            before = _holding(state, new)
            taken = self._step(before, event)
            if type(taken.effects[0]) is Rejected:
                continue
            if more := self._unknown(before, [entry.phase for entry in entries(taken)]):
                yield from self._resolved(before, event, more, picks | new)
            else:
                yield picks | new, before, taken

    def _unknown(self, state: State, phases: list[str]) -> list[str]:
        """The unknown keys of the first of these phases that reads any."""
        for phase in phases:
            if keys := [k for k in self.survey.reads[phase] if state.data.get(k) is UNKNOWN]:
                return keys
        return []

    def _step(self, state: State, event: Event) -> Step:
        taken = Step(event, *step(state, event))
        self._spend(1 + len(taken.effects) // _EFFECTS_PER_STEP)
        return taken

    def _spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > self.budget * _STEPS_PER_STATE:
            raise _OutOfBudget

    def _arc(
        self,
        before: State,
        bits: Bits,
        choice: Choice,
        picks: Data,
        allowance: int | None,
        taken: Step,
    ) -> Arc:
        after, entered, known = taken.state, entries(taken), len(self.nodes)
        broken: tuple[Watch | Violation, ...]
        bits, broken = self.survey.book.follow(bits, before, taken)
        for entry in entered:
            self.graph.moves.setdefault(entry, []).append(before.data)
        too_deep = len(after.returns) > NESTED_DIGRESSIONS
        self.graph.cut_digressions |= too_deep
        redundant = after.queue and not self.survey.follows_queue(after)
        target = None if redundant or too_deep else self._node(after, bits)
        # The invariants cost more than the step, so those that only repeat others are spared them.
        kind = (before.phase, type(taken.event), *map(type, (*before.awaited, *taken.effects)))
        if len(self.nodes) > known or kind not in self.audited:
            self.audited.add(kind)
            broken += tuple(violations(Observed(before, taken.event, after, taken.effects)))
        waits = tuple(map(type, after.awaited))
        return Arc(choice, picks, allowance, target, entered, waits, broken)

    def _node(self, state: State, bits: Bits) -> int:
        state = self.abstraction.reduced(state)
        key = (self.abstraction.key(state), bits)
        if (node := self.nodes.get(key)) is None:
            if len(self.nodes) >= self.budget:
                raise _OutOfBudget
            node = self.nodes[key] = len(self.nodes)
            self.graph.states.append(state)
            self.graph.bits.append(bits)
            self.graph.arcs.append([])
        return node
