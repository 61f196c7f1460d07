"""In which states an edge is open, a move is granted, and a tool is on offer.

Each mirrors the kernel's function of the same purpose, in `queries` or in `turn.tool_results`.
"""

from collections.abc import Iterator, Sequence

from turnstep.kernel import Condition, Edge, FlowSpec
from turnstep.kernel.spec.layout import Offer, PhaseLayout
from turnstep.specs.checker.model.keys import Keys
from turnstep.specs.checker.model.sets import Space, States, Variable
from turnstep.specs.checker.model.survey import bag_for


class Gates:
    """`offered` has, for each phase and each tool that it may withhold, a flag and a set of states.

    The flag is for remembering whether the state was in that set when the model was asked.
    """

    def __init__(self, space: Space, keys: Keys, spoke: Variable, spec: FlowSpec) -> None:
        self._space, self._keys, self._spoke, self._spec = space, keys, spoke, spec
        self.offered: dict[str, dict[str, tuple[Variable, States]]] = {}

    def add_phase(self, layout: PhaseLayout) -> None:
        """This also makes the variables of the keys that it reads, so that those lie together."""
        flags = self.offered[layout.phase.name] = {}
        for name, offer in layout.offers.items():
            if not (states := self.is_offered(layout, offer)).valid():
                flags[name] = (self._space.variable(("offered", states)), states)
            if offer.tool is not None and offer.tool.once:
                self._space.variable(("spent", name))
        for edge in layout.edges:
            self._holds(edge.when, edge)

    def is_offered(self, layout: PhaseLayout, offer: Offer) -> States:
        any_of = self._space.any_of
        if offer.tool is None:
            return (
                any_of(map(self._is_open, offer.edges)) if offer.edges else self._space.everything
            )
        states = self._keys.where(offer.tool.when, bag_for(layout, offer))
        counts = self._is_open if self._spec.behaviour.withholds_tool_of_shut_edge else self._passes
        return states & any_of(map(counts, offer.edges)) if offer.edges else states

    def fires(self, edge: Edge) -> States:
        return self._holds(edge.when, edge) & self._is_answered(edge)

    def first_open(self, edges: Sequence[Edge]) -> Iterator[tuple[Edge, States]]:
        """Each edge, with the states in which it is open and no earlier one is."""
        undecided = self._space.everything
        for edge in edges:
            yield edge, undecided & self._is_open(edge)
            undecided &= ~self._is_open(edge)

    def may_move(self, layout: PhaseLayout, target: str, own: Sequence[Edge]) -> States:
        """A call's move obeys its own edge, or else some edge that leads to the same phase."""
        any_of = self._space.any_of
        if own := [edge for edge in own if edge.target == target]:
            return any_of(map(self._is_open, own))
        edges = [edge for edge in layout.edges if edge.target == target and not edge.is_for_host]
        # An edge with no name counts only while its condition holds, or for its wait for the user.
        live = [self._holds(None if e.on or e.tool_only else e.when, e) for e in edges]
        by_live = any_of([when & self._is_open(e) for e, when in zip(edges, live, strict=True)])
        waits = [self._is_open(edge) for edge in edges if edge.requires_user_turn]
        return by_live | (~any_of(live) & (any_of(waits) if waits else self._space.everything))

    def _is_open(self, edge: Edge) -> States:
        return self._passes(edge) & self._is_answered(edge)

    def _passes(self, edge: Edge) -> States:
        """Whether its guard holds, if it has one."""
        return self._holds(None if edge.is_automatic else edge.when, edge)

    def _is_answered(self, edge: Edge) -> States:
        return self._spoke.equals(True) if edge.requires_user_turn else self._space.everything

    def _holds(self, condition: Condition | None, edge: Edge) -> States:
        return self._keys.where(condition, self._spec.layouts[edge.source].bag)
