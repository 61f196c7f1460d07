"""The best conversation to each node: that with the fewest guesses, and of those the shortest."""

from collections.abc import Iterable
from heapq import heappop, heappush
from typing import NamedTuple

from turnstep.specs.checker.search import Arc, Graph
from turnstep.specs.checker.values import ABSENT

Cost = tuple[int, int]


class Leg(NamedTuple):
    source: int
    arc: Arc


class Paths:
    def __init__(self, graph: Graph) -> None:
        self._loose = graph.loose
        self.costs: dict[int, Cost] = {0: (0, 0)}
        self._last: dict[int, Leg] = {}
        frontier = [((0, 0), 0)]
        while frontier:
            cost, node = heappop(frontier)
            if cost > self.costs[node]:
                continue
            for arc in graph.arcs[node]:
                if arc.target is None:
                    continue
                further, best = self._plus(cost, arc), self.costs.get(arc.target)
                if best is None or further < best:
                    self.costs[arc.target], self._last[arc.target] = further, Leg(node, arc)
                    heappush(frontier, (further, arc.target))

    def to(self, node: int) -> list[Leg]:
        legs = []
        while node:
            legs.append(self._last[node])
            node = legs[-1].source
        return legs[::-1]

    def to_any(self, nodes: Iterable[int]) -> list[Leg]:
        return self.to(min(nodes, key=self.costs.__getitem__))

    def through_any(self, legs: Iterable[Leg]) -> list[Leg]:
        """The best conversation that ends in one of these steps."""
        last = min(legs, key=lambda leg: self._plus(self.costs[leg.source], leg.arc))
        return [*self.to(last.source), last]

    def _plus(self, cost: Cost, arc: Arc) -> Cost:
        guesses = len(arc.choice.guesses) + (arc.allowance is not None)
        for key, value in arc.picks.items() if self._loose else ():
            guesses += key in self._loose and key not in arc.choice.writes and value is not ABSENT
        return cost[0] + guesses, cost[1] + arc.choice.length
