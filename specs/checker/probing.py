"""Testing predicates, which can tell apart states that the search counts as one."""

from collections import Counter
from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from turnstep.specs.checker.enactment import Enactment, enact
from turnstep.specs.checker.paths import Leg, Paths
from turnstep.specs.checker.search import Graph
from turnstep.specs.checker.survey import Survey
from turnstep.specs.rulebook import is_true

_DEEPEST = 40
_WALK = 80


class Probe(NamedTuple):
    """`broken` goes by a predicate's position.

    Every conversation of up to `depth` events was tried, and some longer ones.
    """

    broken: dict[int, Enactment]
    depth: int


def probe(graph: Graph, paths: Paths, survey: Survey, effort: int) -> Probe:
    """`effort` is how many short conversations to try, and also bounds the longer ones."""
    depth = _depth_within(graph, effort)
    farthest = range(len(graph.states) - 1, 0, -max(len(graph.states) * 4 // effort, 1))
    longer = [*map(paths.to, farthest), *_walks(graph, effort // 40)]
    broken: dict[int, Enactment] = {}
    unread = any(key not in survey.values for sets in survey.declarations() for key in sets or ())
    for path in (*_every_path(graph, [], depth), *longer):
        for lavish in (False, True) if unread else (False,):
            _test(enact(path, graph, survey, lavish=lavish), survey, broken)
    return Probe(broken, depth)


def _test(play: Enactment, survey: Survey, broken: dict[int, Enactment]) -> None:
    for at, predicate in enumerate(survey.book.predicates):
        best = broken.get(at)
        for length in range(1, len(play.trace[: play.forced_at]) + 1):
            start = play.until(length)
            if best is not None and _cost(start) >= _cost(best):
                break
            if not is_true(predicate, start.trace):
                broken[at] = start
                break


def _cost(play: Enactment) -> tuple[int, int]:
    return len(play.guessed_at), len(play.trace)


def _legs(graph: Graph, node: int | None) -> list[Leg]:
    if node is None:
        return []
    return [Leg(node, arc) for arc in graph.arcs[node] if arc.allowance is None]


def _depth_within(graph: Graph, effort: int) -> int:
    ends: Counter[int | None] = Counter({0: 1})
    for depth in range(_DEEPEST):
        further: Counter[int | None] = Counter()
        for node, count in ends.items():
            for leg in _legs(graph, node):
                further[leg.arc.target] += count
        if further.total() > effort:
            return depth
        ends = further
    return _DEEPEST


def _every_path(graph: Graph, path: list[Leg], depth: int) -> Iterator[list[Leg]]:
    legs = _legs(graph, path[-1].arc.target if path else 0) if len(path) < depth else []
    if not legs:
        yield path
    for leg in legs:
        yield from _every_path(graph, [*path, leg], depth)


def _walks(graph: Graph, count: int) -> Iterator[list[Leg]]:
    """Long conversations, the same on every run. Every other one mostly just talks."""
    random = Random(0)
    for walk in range(count):
        path: list[Leg] = []
        while len(path) < _WALK and (legs := _legs(graph, path[-1].arc.target if path else 0)):
            going_on = [leg for leg in legs if leg.arc.target is not None] or legs
            talks = walk % 2 and random.random() < 0.8
            path.append(going_on[0] if talks else random.choice(going_on))
        yield path
