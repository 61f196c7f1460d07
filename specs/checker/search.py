"""Searching the model backwards, from a goal to the start, a whole set of states at a time.

Going backwards follows only the keys that bear on the goal: a set says nothing of any other, until
some arc needs it. If the search runs out of new states before it meets the start, the goal cannot
be reached, which is a proof. If it meets the start, the way back down its layers is a plan.
"""

from collections import Counter, OrderedDict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple, TypeAlias

from turnstep.specs.checker.model import START, Model
from turnstep.specs.checker.model.arcs import Arc, Leg, Node
from turnstep.specs.checker.model.sets import States, within
from turnstep.specs.rules import Fact, Watch

Progress: TypeAlias = Callable[[int], None]

Price: TypeAlias = Callable[[Arc], int | None]
"""What an arc costs, or None if it is not to be taken."""

SETS_PER_STATE = 50

_GUESS = 10_000  # more than the length of any plan

_MANY_CALLS = 8
"""With fewer needed calls than this, it is quick enough to try them in every order."""


def by_length(arc: Arc) -> int:
    return arc.length + _GUESS * arc.rare


def by_guesses(arc: Arc) -> int:
    return arc.length + _GUESS * (len(arc.guesses) + 10 * arc.rare)


class OutOfBudget(Exception):
    pass


class Budget:
    """Counts the sets of states that are visited. Each rule gets the whole `limit`.

    Each unit of the limit pays for one step of the real kernel, or for `SETS_PER_STATE` sets.
    """

    def __init__(self, limit: int, on_progress: Progress | None = None) -> None:
        self.limit, self.spent = limit, 0
        self._on_progress = on_progress
        self.renew()

    def renew(self) -> None:
        self._left = self.limit * SETS_PER_STATE

    def spend(self) -> None:
        if not self._left:
            raise OutOfBudget
        self._left -= 1
        self.spent += 1
        if self._on_progress is not None and self.spent % 250 == 0:
            self._on_progress(self.spent)


class Goal(NamedTuple):
    """To take this arc, while the bit that a rule remembers has this value."""

    arc: Arc
    bit: bool = False


@dataclass(eq=False)
class Layer:
    """Some states at a node, with the bit that a rule remembers, from which a goal can be reached.

    Each of its `ways` is some of those states, their next arc, and the layer that it leads into.
    """

    node: Node
    bit: bool
    states: States
    ways: list[tuple[States, Arc, "Layer | None"]] = field(default_factory=list)

    def plan(self, point: States) -> list[Leg]:
        """The way from one of its states to the goal."""
        legs: list[Leg] = []
        layer: Layer | None = self
        while layer is not None:
            arc, layer = next(way[1:] for way in layer.ways if within(point, way[0]))
            legs.append(arc.take(point, layer.states if layer else None))
            point = legs[-1].point
        return legs


def layers(
    model: Model,
    goals: Iterable[Goal],
    budget: Budget,
    price: Price,
    watch: Watch | None = None,
    scope: States | None = None,
    *,
    depth_first: bool = False,
) -> Iterator[Layer]:
    """Every state that leads to one of the goals, the cheapest first, as in Dijkstra's method.

    With a `scope`, the way there must stay within those states. Of layers that cost the same, the
    oldest comes first, or with `depth_first` the newest.
    """
    outside = model.space.nothing if scope is None else ~scope
    seen: dict[tuple[Node, bool], States] = {}
    waiting: dict[tuple[int, Node, bool], Layer] = {}
    order: list[tuple[int, int, Node, bool]] = []
    ticket, nothing = count(step=-1 if depth_first else 1), model.space.nothing

    def go_back(arc: Arc, bit: bool, cost: int, into: Layer | None) -> None:
        if (more := price(arc)) is None:
            return
        states = arc.before(model.space.everything if into is None else into.states)
        states &= ~seen.get((arc.source, bit), outside)
        if not states.satisfiable():
            return
        key = (cost + more, arc.source, bit)
        if key not in waiting:
            waiting[key] = Layer(arc.source, bit, nothing)
            heappush(order, (cost + more, next(ticket), arc.source, bit))
        waiting[key].states |= states
        waiting[key].ways.append((states, arc, into))

    for goal in goals:
        go_back(goal.arc, goal.bit, 0, None)
    while order:
        cost, _, node, bit = heappop(order)
        layer, known = waiting.pop((cost, node, bit)), seen.get((node, bit), outside)
        layer.states &= ~known
        if not layer.states.satisfiable():
            continue
        budget.spend()
        seen[node, bit] = known | layer.states
        yield layer
        for arc in model.arcs_into.get(node, ()):
            for earlier in _bits_before(arc, bit, watch):
                go_back(arc, earlier, cost, layer)


def meeting(found: Iterable[Layer], points: Mapping[Node, States]) -> tuple[Layer, States] | None:
    """The first layer that holds one of these points, and that point."""
    for layer in found:
        point = points.get(layer.node)
        if point is not None and not layer.bit and within(point, layer.states):
            return layer, point
    return None


def leading_to(
    model: Model,
    goals: Iterable[Goal],
    budget: Budget,
    watch: Watch | None = None,
    arcs_into: Mapping[Node, Sequence[Arc]] | None = None,
    scope: States | None = None,
) -> Iterator[Layer]:
    """Every state that leads to one of the goals, by any arcs or just by these, at whatever cost.

    A node's whole set is given again each time that it grows. The order of the work changes only
    its speed. Phases take turns, but within one the search goes depth first, so that one round
    through 40 tools frees all of their keys.
    """
    into = model.needed_into if arcs_into is None else arcs_into
    known: dict[tuple[Node, bool], Layer] = {}
    untried: OrderedDict[tuple[Node, bool], int] = OrderedDict()  # arcs into it, since it grew
    turn: Counter[tuple[Node, bool]] = Counter()
    unknown = Layer(START, False, model.space.nothing)
    tries: list[tuple[Arc, bool, Layer | None]] = [(arc, bit, None) for arc, bit in goals]
    while True:
        for arc, bit, after in tries:
            states = arc.before(model.space.everything if after is None else after.states)
            states = states if scope is None else states & scope
            old = known.get(key := (arc.source, bit), unknown)
            if (grown := old.states | states) != old.states:
                budget.spend()
                known[key] = layer = Layer(*key, grown, [] if old is unknown else old.ways)
                layer.ways.append((states, arc, after))
                if arcs := into.get(arc.source):
                    untried[key] = len(arcs)
                    if arc.is_within_a_phase:
                        untried.move_to_end(key, last=False)
                yield layer
        if not untried:
            return
        node, bit = key = next(iter(untried))
        untried[key] -= 1
        if not untried[key]:
            del untried[key]
        arc = into[node][turn[key] % len(into[node])]
        turn[key] += 1
        tries = [(arc, earlier, known[key]) for earlier in _bits_before(arc, bit, watch)]


def is_reachable(
    model: Model,
    goals: Iterable[Goal],
    budget: Budget,
    watch: Watch | None = None,
    scope: States | None = None,
) -> bool:
    """With no `scope`, False is a proof that no conversation reaches any of the goals."""
    goals = list(goals)
    if watch is not None and watch.cleared_by is None and not any(goal.bit for goal in goals):
        # Nothing clears the bit and each goal needs it clear, so no path to one has a fact that
        # sets it. Every such path thus lies within this scope, which loses none of them.
        before = _before_any(watch.set_by, model)
        scope = before if scope is None else scope & before
    return any(
        layer.node == START and not layer.bit and (layer.states & model.start).satisfiable()
        for layer in leading_to(model, goals, budget, watch, scope=scope)
    )


def _before_any(facts: Collection[Fact], model: Model) -> States:
    """A set that holds every state on a path from the start that has had none of these facts.

    A key starts unset, and stays so until an arc changes it. So a key that only these facts change
    is still unset. A search that knows this stops at the first arc that needs the key, where it
    would otherwise carry that need through every phase and every other key.
    """
    keys = [key for key, writers in model.writers.items() if writers.issubset(facts)]
    return model.space.all_of([x.cases[0] for key in keys for x in model.keys.slots(key).values()])


def best_plan(
    model: Model,
    goals: list[Goal],
    budget: Budget,
    watch: Watch | None = None,
    price: Price = by_guesses,
) -> list[Leg] | None:
    """The cheapest plan that leaves the phases' own data most alone. None is a proof of none."""
    if not is_reachable(model, goals, budget, watch):
        return None
    scopes = model.keys.scopes()
    scope = next(s for s in scopes if s.valid() or is_reachable(model, goals, budget, watch, s))
    # To find the cheapest way through 40 calls, `layers` goes through every subset of them. But if
    # each plan has to make them all, they can be paid for in advance, and then one order will do.
    if paid := _unavoidable(model, goals, budget, watch, scope):

        def rest(arc: Arc) -> int | None:
            return None if (whole := price(arc)) is None else whole - paid.get(arc.fact, 0)

        found = layers(model, goals, budget, rest, watch, scope, depth_first=True)
        plan = _from_start(model, found)
        # Any plan costs at least its `rest` and all that was paid. This one has the least `rest`,
        # so if it has each paid fact just once, none is cheaper.
        if sum(leg.arc.fact in paid for leg in plan) == len(paid):
            return plan
    return _from_start(model, layers(model, goals, budget, price, watch, scope))


def _unavoidable(
    model: Model, goals: list[Goal], budget: Budget, watch: Watch | None, scope: States
) -> dict[Fact | None, int]:
    """The starts and returns that every plan has, if they are many, each with its least length."""
    if len(model.writers) < _MANY_CALLS:
        return {}
    any_plan = _from_start(model, leading_to(model, goals, budget, watch, scope=scope))
    facts = dict.fromkeys(leg.arc.fact for leg in any_plan if leg.changed)
    returns = [fact for fact in facts if fact is not None and fact.kind == "succeeded"]
    if len(returns) < _MANY_CALLS:
        return {}
    needed = [
        Fact(kind, fact.name)
        for fact in returns
        if not is_reachable(model, goals, budget, watch, scope & _before_any([fact], model))
        for kind in ("started", "succeeded")
    ]
    return {fact: min(arc.length for arc in model.arcs_with[fact]) for fact in needed}


def _from_start(model: Model, found: Iterable[Layer]) -> list[Leg]:
    """The plan of the first layer that holds the start. There must be one."""
    met = meeting(found, {START: model.start})
    assert met is not None
    return met[0].plan(model.start)


def _bits_before(arc: Arc, bit: bool, watch: Watch | None) -> Sequence[bool]:
    if watch is None or arc.fact is None:
        return (bit,)
    return [earlier for earlier in (False, True) if watch.after(earlier, arc.fact) == bit]
