"""The faults that need no rule: parts that are never reached, dead ends, and loops.

The model can only show that something never happens. That a part can be reached, or that a
conversation can end, is shown by a witness: a plan that has played on the real kernel.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from copy import copy
from itertools import tee
from typing import NamedTuple

from turnstep.effects import Entered, RunTool
from turnstep.kernel import Condition, Edge, Step
from turnstep.kernel.spec.conditions import describe, holds
from turnstep.specs.checker.deciding import Proved, Verdict, guesses_of
from turnstep.specs.checker.exploring import explore
from turnstep.specs.checker.model import END, START, Model
from turnstep.specs.checker.model.arcs import Arc, Driver, Leg, Node
from turnstep.specs.checker.model.sets import States, within
from turnstep.specs.checker.model.survey import signal_of
from turnstep.specs.checker.playing import Player
from turnstep.specs.checker.report import Finding, Undecided
from turnstep.specs.checker.search import (
    Budget,
    Goal,
    Layer,
    best_plan,
    by_length,
    is_reachable,
    layers,
    leading_to,
    meeting,
)
from turnstep.specs.checker.stepping import Stepper
from turnstep.specs.judge import entries
from turnstep.specs.rules import Fact

REACHABLE = "every phase, edge and tool can be reached"
CAN_END = "a final phase can be reached from every phase"
NO_LOOP = "no conditions move the conversation round in a loop"
NEEDS_USER = "every loop waits for the user"
NEVER_STUCK = "every conversation can still end"
CAN_GO_BACK = "every digression can go back"
KNOWN_KEYS = "every rule reads keys that the flow has"
BUILT_IN = (REACHABLE, CAN_END, NO_LOOP)
WARNINGS = (NEEDS_USER, NEVER_STUCK, CAN_GO_BACK, KNOWN_KEYS)

_SUSPECTED = "The following may be so, but the check could neither show it nor rule it out."
_HOW_TO_SETTLE = "Look at the conditions on the way there, and at what sets their keys."


class Part(NamedTuple):
    """A phase, an edge or a tool: the goals that reach it, and its `sign` in a real trace."""

    phase: str
    goals: list[Goal]
    sign: Hashable
    problem: str


class Shape:
    """Each check gives its verdicts. One that is about any of `WARNINGS` may be what is meant."""

    def __init__(self, model: Model, stepper: Stepper, budget: Budget) -> None:
        self._model, self._stepper, self._budget = model, stepper, budget
        self._entries = {
            name: model.arcs_with.get(Fact("entered", name), []) for name in model.spec.layouts
        }
        self._ordinary: dict[Node, list[Arc]] = {}  # by their target
        self._within: dict[tuple[str, ...], dict[Node, list[Arc]]] = {}  # the same, for each phase
        digressions = {phase.name for phase in model.spec.phases if phase.anywhere}
        for arc in model.arcs:
            # The way back from a nested digression is rare, so a witness stays out of those.
            if arc.rare or (arc.target[0] == "going" and digressions >= {*arc.target[1:]}):
                continue
            self._ordinary.setdefault(arc.target, []).append(arc)
            self._within.setdefault(arc.source[1:2], {}).setdefault(arc.target, []).append(arc)
        # Witnesses go on from one another, so that none has to search all the way to the start.
        self._points: dict[Node, States] = {START: model.start}
        self._traces: dict[Node, Sequence[Step]] = {START: ()}
        self._seen: set[Hashable] = set()
        self._explored = False
        self._plain = next(model.keys.scopes())

    def reachability(self) -> Iterator[Verdict]:
        missed, unsure, faults = [], [], 0
        for part in self._parts():
            if part.sign in self._seen or part.phase in missed:
                continue
            if not self._witness(part):
                if part.sign == part.phase:
                    missed.append(part.phase)
                else:
                    faults += 1
                    yield Finding(REACHABLE, part.problem, "")
            elif part.sign not in self._seen:
                unsure.append(part)
        if missed:
            problem = f"No conversation enters {_phases(missed)}. No edge or goes_to= gets there."
            yield Finding(REACHABLE, problem, "", about=tuple(missed))
        if unsure := [part for part in unsure if not self._is_found_by_exploring(part.sign)]:
            why = f"{_SUSPECTED} {unsure[0].problem} {_HOW_TO_SETTLE}"
            yield Undecided(REACHABLE, why)
        elif not missed and not faults:
            yield Proved(REACHABLE)

    def endings(self) -> Iterator[Verdict]:
        model = self._model
        ends = [Goal(arc) for arc in model.arcs_into.get(END, ())]
        if not is_reachable(model, ends, self._budget):
            return  # The flow has no final phase, or that it is never reached is a fault already.
        hopeful = {layer.node: layer.states for layer in leading_to(model, ends, self._budget)}

        def landing(arcs: Iterable[Arc], *, can_end: bool) -> list[Goal]:
            sets = [(arc, hopeful.get(arc.target, model.space.nothing)) for arc in arcs]
            return [Goal(arc.narrowed(leaves=into if can_end else ~into)) for arc, into in sets]

        # Any way to the end is quick to find. The shortest is worked out only if it is needed.
        quick = list(leading_to(model, ends, self._budget, None, self._ordinary))
        (shortest,) = tee(layers(model, ends, self._budget, by_length), 1)
        trapped, unsure = [], []
        for phase, arcs in self._entries.items():
            if phase not in self._seen:
                unsure += [phase] * is_reachable(model, map(Goal, arcs), self._budget)
            elif ("ends", phase) not in self._seen:
                part = Part(phase, landing(arcs, can_end=True), ("ends", phase), "")
                is_planned = self._witness(part, lambda leg: _plan_from(leg, quick))
                if is_planned and part.sign not in self._seen:
                    self._witness(part, lambda leg: _plan_from(leg, copy(shortest)))
                if not is_planned:
                    trapped.append(phase)
                elif not self._is_found_by_exploring(("ends", phase)):
                    unsure.append(phase)
        if trapped:
            problem = f"No final phase can be reached from {_phases(trapped)}."
            trace, guessed = self._played([Goal(a) for p in trapped for a in self._entries[p]])
            yield Finding(CAN_END, problem, "", trace, guessed, tuple(trapped))
            return
        if unsure:
            why = f"No way to end was found from {_phases(unsure)}. {_HOW_TO_SETTLE}"
            yield Undecided(CAN_END, why)
        else:
            yield Proved(CAN_END)
        waits = [arc for arc in model.arcs if arc.target[0] == "speak"]
        trace, guessed = self._played(landing(waits, can_end=False))
        if trace:
            problem = (
                f"A conversation can get stuck in phase {trace[-1].state.phase!r}, and then never "
                "ends. No way out is free of the data and of `once` tools."
            )
            yield Finding(NEVER_STUCK, problem, "", trace, guessed)

    def loops(self) -> Iterator[Verdict]:
        """Conditions that chase each other always loop. Code and the model only may."""
        verdict = self._loop(NO_LOOP, "Conditions", {"kernel"})
        yield verdict or Proved(NO_LOOP)
        verdict = verdict or self._loop(NEEDS_USER, "Handlers may", {"kernel", "code"})
        verdict = verdict or self._loop(NEEDS_USER, "The model may", {"kernel", "code", "model"})
        if isinstance(verdict, Finding) and verdict.rule == NEEDS_USER:
            yield verdict

    def digressions(self) -> Iterator[Verdict]:
        """A phase with tools and no declared way out, after a digression, is counting on back()."""
        spec = self._model.spec
        ways = {(name, t) for name in spec.layouts for t in self._model.survey.onward(name)}
        aside = {phase.name for phase in spec.phases if phase.anywhere}
        entered_from = {name: {s for s, t in ways if t == name != s} for name in spec.layouts}
        entered_from.pop(spec.initial)
        lost: list[str] = []
        while more := [
            name
            for name, sources in entered_from.items()
            if sources and sources <= {*aside, *lost} and name not in (*aside, *lost)
        ]:
            lost += more
        for name in lost:
            phase = spec.layouts[name].phase
            if phase.tools and not phase.final and all(t in aside for s, t in ways if s == name):
                problem = (
                    f"back() can never work in phase {name!r}, which has no other way on. To move "
                    "there from a digression forgets the way back, unless it is anywhere=True."
                )
                yield Finding(CAN_GO_BACK, problem, "", about=(name,))

    def _parts(self) -> Iterator[Part]:
        """The phases first, since what lies in one that is never entered is not worth a word."""
        model, into = self._model, self._model.arcs_into
        for name, arcs in self._entries.items():
            yield Part(name, list(map(Goal, arcs)), name, f"No conversation enters phase {name!r}.")
        for name, layout in model.spec.layouts.items():
            for number, edge in enumerate(layout.edges):
                # Other ways may join the same two phases, so its condition must hold as well.
                held = model.keys.where(_condition_of(edge), layout.bag)
                arcs = into.get(("going", name, edge.target), [])
                goals = [Goal(arc.narrowed(leaves=held)) for arc in arcs]
                yield Part(name, goals, (name, number), _never_taken(edge))
            for tool in layout.phase.tools:
                problem = f"The tool {tool.name} never runs in phase {name!r}."
                if tool.when is not None:
                    problem += f" It is offered only while {describe(tool.when)}."
                goals = list(map(Goal, into.get(("running", name, tool.name), [])))
                yield Part(name, goals, (name, tool.name), problem)
        for form in model.spec.form_named:  # It is offered in every phase, and may run in any.
            goals = list(map(Goal, model.arcs_with.get(Fact("started", form), [])))
            yield Part("", goals, ("", form), f"The form {form} never calls its tool.")

    def _witness(self, part: Part, then: Callable[[Leg], list[Leg]] | None = None) -> bool:
        """Try to see a part, by a plan that reaches it and `then` goes on. False proves none."""
        is_planned = False
        for plan, point in self._plans(part):
            is_planned = True
            before = self._traces[plan[0].arc.source]
            plan += then(plan[-1]) if then else []
            player = Player(self._model, self._stepper, before)
            player.play(plan)
            self._note(player.trace, len(before))
            if part.sign in self._seen:
                passed = [point, *(leg.point for leg in plan)]
                for at, length in player.moments:
                    self._points.setdefault(plan[at].arc.source, passed[at])
                    self._traces.setdefault(plan[at].arc.source, player.trace[:length])
                break
        return is_planned

    def _plans(self, part: Part) -> Iterator[tuple[list[Leg], States]]:
        """Any plan from an earlier witness, in this phase or in any, and then the shortest."""
        model, budget = self._model, self._budget
        for arcs in (self._within.get((part.phase,), {}), self._ordinary):
            found = leading_to(model, part.goals, budget, None, arcs, self._plain)
            if met := meeting(found, self._points):
                yield met[0].plan(met[1]), met[1]
        if plan := best_plan(model, part.goals, budget, price=by_length):
            yield plan, model.start

    def _note(self, trace: Sequence[Step], known: int) -> None:
        """Remember what a real conversation shows, past its `known` first steps."""
        for at in range(known, len(trace)):
            taken, state = trace[at], trace[at].state
            moves = list(entries(taken))
            self._seen.update(move.phase for move in moves)
            for run in (effect for effect in taken.effects if type(effect) is RunTool):
                self._seen.update([(run.phase, run.name), ("", run.name)])
            if (under_way := state.progress.checkpoint) is not None:
                moves.append(Entered(under_way.move.target, under_way.phase))
            bags = under_way or state
            for move in moves:
                if (source := state.spec.layouts.get(move.source or "")) is None:
                    continue
                data = bags.data | bags.locals.get(source.bag, {})
                for number, edge in enumerate(source.edges):
                    when = _condition_of(edge)
                    if edge.target == move.phase and (when is None or holds(when, data)):
                        self._seen.add((move.source, number))
        if trace and trace[-1].state.ended:
            self._seen.update(("ends", move.phase) for taken in trace for move in entries(taken))

    def _is_found_by_exploring(self, sign: Hashable) -> bool:
        if sign not in self._seen and not self._explored:
            self._explored = True
            for found in explore(self._model.survey, self._stepper, self._budget):
                self._note(found.trace, len(found.trace) - 1)
        return sign in self._seen

    def _played(self, goals: list[Goal]) -> tuple[tuple[Step, ...], tuple[str, ...]]:
        """The best conversation that reaches a goal, and its guesses. It is empty if none plays."""
        plan = best_plan(self._model, goals, self._budget)
        player = Player(self._model, self._stepper)
        if plan is None or any(leg.arc.rare for leg in plan) or not _plays(player, plan):
            return (), ()
        return tuple(player.trace), guesses_of(plan)

    def _loop(self, rule: str, subject: str, drivers: set[Driver]) -> Finding | Undecided | None:
        model = self._model

        def admits(arc: Arc) -> bool:
            return arc.driver in drivers and not arc.guesses and not arc.rare

        into = {node: list(filter(admits, arcs)) for node, arcs in model.arcs_into.items()}
        # Keep the entries after which such arcs can lead to a kept entry, until none drops out.
        arcs = [arc for each in self._entries.values() for arc in each]
        goals, endless = list(map(Goal, arcs)), None
        while goals:
            found = {x.node: x.states for x in leading_to(model, goals, self._budget, None, into)}
            if found == endless:
                break
            endless = found
            goals = [Goal(a.narrowed(leaves=found[a.target])) for a in arcs if a.target in found]
        if (plan := best_plan(model, goals, self._budget)) is None:
            return None
        onward = list(layers(model, goals, self._budget, lambda arc: 1 if admits(arc) else None))
        phases = _entered(plan[-1:])
        while len(set(phases)) == len(phases):
            plan += (lap := _plan_from(plan[-1], onward))
            assert lap, "From each entry that is kept, another can be reached."
            phases += _entered(lap)
        phases = phases[phases.index(phases[-1]) :]
        problem = f"{subject} go round {_phases(phases)} without the user, up to the turn's limit."
        player = Player(self._model, self._stepper)
        if not _plays(player, plan):
            return Undecided(rule, f"{_SUSPECTED} {problem} {_HOW_TO_SETTLE}")
        return Finding(rule, problem, "", tuple(player.trace), guesses_of(plan), tuple(phases))


def _plan_from(leg: Leg, onward: Iterable[Layer]) -> list[Leg]:
    here = (x for x in onward if x.node == leg.arc.target and within(leg.point, x.states))
    return next((layer.plan(leg.point) for layer in here), [])


def _plays(player: Player, plan: Sequence[Leg]) -> bool:
    """Whether the kernel takes every cue, and enters the phases that the plan does."""
    if not player.play(plan):
        return False
    planned = _entered(plan)
    played = [move.phase for taken in player.trace for move in entries(taken)]
    return played[: len(planned)] == planned


def _entered(plan: Sequence[Leg]) -> list[str]:
    return [leg.arc.fact.name for leg in plan if leg.arc.fact and leg.arc.fact.kind == "entered"]


def _condition_of(edge: Edge) -> Condition | None:
    """What must hold for a move to count as this edge's. Its name fires it whatever holds."""
    return None if edge.on is not None and edge.is_automatic else edge.when


def _never_taken(edge: Edge) -> str:
    name = f" {signal_of(edge)}" if signal_of(edge) else ""
    problem = f"The edge{name} from {edge.source!r} to {edge.target!r} is never taken."
    if edge.when is not None:
        return (
            f"{problem} It needs that {describe(edge.when)}. Either no code sets that beforehand, "
            "or an earlier edge always fires first."
        )
    if edge.signal is not None:
        return f"{problem} Your application does not send its signal there."
    if edge.on is None and edge.after is None:
        return f"{problem} It has no on= or when=, and no goes_to= names its target."
    return f"{problem} A condition always leaves the phase first."


def _phases(names: Iterable[str]) -> str:
    *others, last = map(repr, dict.fromkeys(names))
    return f"phases {', '.join(others)} and {last}" if others else f"phase {last}"
