"""The graph itself, with the variables and the kinds of arc that all its parts share."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from turnstep.kernel import PhaseSpec
from turnstep.specs.checker.model import guesses, limits
from turnstep.specs.checker.model.arcs import Arc, Arrives, Code, Node
from turnstep.specs.checker.model.digressions import Digressions
from turnstep.specs.checker.model.gates import Gates
from turnstep.specs.checker.model.keys import Keys, Slot
from turnstep.specs.checker.model.sets import Space, States, Variable
from turnstep.specs.checker.model.survey import Survey, targets_of
from turnstep.specs.rules import Fact

START: Node = ("start",)
END: Node = ("end",)


class Model:
    """`arcs` has the whole graph, and `start` is the one state at the node `START`.

    | variable | is |
    | --- | --- |
    | spoke | whether the user has spoken in this phase |
    | wants | whether the model is yet to reply. It only makes plans exact; no proof leans on it |
    | wish | the number of the move that a call of this reply has asked for, or 0 |
    | question | the first tool that the customer is being asked about, if any |
    | home | the phase from which the open sub-flows were entered |
    | position | for each sub-flow, its phase, or None if it has ended or not yet been entered |
    """

    start: States

    def __init__(self, survey: Survey) -> None:
        self.survey, self.spec = survey, survey.spec
        self.may_run_out = limits.may_run_out(survey)
        self.arcs: list[Arc] = []
        self.arcs_into: dict[Node, list[Arc]] = {}
        self.needed_into: dict[Node, list[Arc]] = {}  # the same, but for the spare ones
        self.arcs_with: dict[Fact, list[Arc]] = {}
        self.unbuilt: list[tuple[str | None, str]] = []

        spec, space = self.spec, Space()
        offers = [layout.offers.values() for layout in spec.layouts.values()]
        most_wishes = max(sum(len(targets_of(o)) + 1 for o in each if o.tool) for each in offers)
        asked_about = dict.fromkeys(tool.name for tool in spec.tools if tool.confirm)
        self.space, self.keys = space, Keys(space, survey)
        self.spoke, self.wants = space.variable("spoke"), space.variable("wants")
        self.wish = space.variable("wish", range(most_wishes + 1))
        self.question = space.variable("question", (None, *asked_about))
        homes = survey.phases_of("") if spec.subflow_named else ()
        self.home = space.variable("home", (None, *homes))
        self.gates = Gates(space, self.keys, self.spoke, spec)
        self.position: dict[str, Variable] = {}
        self.digressions: dict[str, Digressions] = {}
        for subflow in ("", *spec.subflow_named):
            self._add_variables_of(subflow)
        self.keys.make_the_rest()

    def _add_variables_of(self, subflow: str) -> None:
        """They lie side by side. Apart, each further sub-flow would double the diagrams."""
        phases = self.survey.phases_of(subflow)
        if subflow:
            self.flag("was offered", subflow)
            self.position[subflow] = self.space.variable(("position", subflow), (None, *phases))
        self.digressions[subflow] = Digressions(self.space, self.survey, subflow)
        for name in phases:
            self.gates.add_phase(self.spec.layouts[name])

    def add(
        self,
        source: Node,
        target: Node,
        needs: States | None = None,
        *,
        changes: Iterable[Variable] = (),
        leaves: States | None = None,
        assigns: Iterable[tuple[Variable, object]] = (),
        **details: Any,
    ) -> None:
        """Add an arc. `assigns` is short for changing variables and leaving them with one value."""
        everything, assigned = self.space.everything, dict(assigns)
        needs = everything if needs is None else needs
        if not needs.satisfiable():
            return
        changes = tuple(dict.fromkeys((*changes, *assigned)))
        leaves = everything if leaves is None else leaves
        leaves &= self.space.all_of([each.equals(value) for each, value in assigned.items()])
        bits = self.space.all_of([each.bits for each in reversed(changes)])
        if copies := details.get("copies"):
            pairs = [(flag.bits.node_var(), states) for flag, states in copies]
            details["substitution"] = States.make_substitution(pairs)
        self.arcs.append(arc := Arc(source, target, needs, changes, bits, leaves, **details))
        self.arcs_into.setdefault(target, []).append(arc)
        if arc.fact is not None:
            self.arcs_with.setdefault(arc.fact, []).append(arc)
        if not arc.spare:
            self.needed_into.setdefault(target, []).append(arc)

    def going(self, source: str | None, target: str) -> Node:
        """The node at which this transition has been decided on. Its arcs are added later."""
        node = ("going", source, target)
        if node not in self.arcs_into:
            self.arcs_into[node] = []
            self.unbuilt.append((source, target))
        return node

    def add_code(
        self,
        source: Node,
        target: Node,
        phase: PhaseSpec,
        name: str,
        sets: tuple[str, ...] | None,
        transition: str | None = None,
        **details: Any,
    ) -> None:
        """A handler, hook or action runs. One that fails with no more effect is one that idles."""
        subject = guesses.code(phase, name)
        roams = guesses.roams(subject) if transition and phase.goes_to is None else ()
        details |= {"cue": Code(phase.name, name, transition), "length": 2 * bool(transition)}
        details["driver"] = "code" if transition or self.survey.writable(sets or ()) else "kernel"
        bag = self.spec.layouts[phase.name].bag
        self.add_writes(source, target, bag, sets, subject, roams, **details)

    def add_writes(
        self,
        source: Node,
        target: Node,
        bag: str | None,
        sets: tuple[str, ...] | None,
        subject: str,
        guessed: tuple[str, ...],
        **details: Any,
    ) -> None:
        """The last of these arcs includes the others, which are there to spare a plan a guess."""
        keys = self.survey.writable(sets)
        if sets is None and keys:
            self.add(source, target, guesses=guessed, spare=True, **details)
            guessed += guesses.any_key(subject)
        shared, own = self.keys.written(keys), self.keys.written(keys, bag) if bag else ()
        self.add(source, target, changes=shared, guesses=guessed, spare=bool(own), **details)
        if own:
            guessed += guesses.local(self.spec)
            self.add(source, target, changes=shared + own, guesses=guessed, **details)

    @cached_property
    def writers(self) -> dict[str, set[Fact | None]]:
        """For each key, the facts of the arcs that may change it, with None for an arc of no fact.

        A write on arrival needs no entry of its own. Its arc needs the `wish` of a tool that may
        write the key, and only that tool's return sets it, which is listed.
        """
        writers: dict[str, set[Fact | None]] = {}
        for arc in (arc for arc in self.arcs if not isinstance(arc.cue, Arrives)):
            for slot in (each.label for each in arc.changes if isinstance(each.label, Slot)):
                writers.setdefault(slot.key, set()).add(arc.fact)
        return writers

    def flag(self, *label: str) -> Variable:
        """A variable that is true or false, such as `flag("spent", "refund")`."""
        return self.space.variable(label)
