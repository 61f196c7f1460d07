"""Holes to plant in the checker's model, to show that the oracle would notice them.

Each closes the arcs for one thing that the kernel can do. It comes with the features and the seed
of a small flow that shows it. After a change to the random flows, this finds new seeds:

    python -m tests.checker.oracle.holes

The model's arcs overlap, so to close some others loses nothing in a small flow. One that empties a
sub-flow's data, say, does no more than the code that wrote the data could by clearing it.
"""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple
from unittest.mock import patch

from tests.checker.oracle import evidence_of
from turnstep.specs.checker.model import graph
from turnstep.specs.checker.model.arcs import Arc, Arrives, Code, Fires, Returns


class Hole(NamedTuple):
    closes: Callable[[Arc], object]
    features: str
    seed: int

    def planted(self):
        def make(*given, **details):
            arc = Arc(*given, **details)
            return arc.narrowed(needs=~arc.needs) if self.closes(arc) else arc

        return patch.object(graph, "Arc", make)

    def is_noticed(self):
        evidence = evidence_of(self.seed, with_just=self.features)
        with self.planted():
            return any(evidence.faults())


def between(sources, targets):
    return lambda arc: arc.source[0] in sources.split() and arc.target[0] in targets.split()


def rare(sources, targets):
    return lambda arc: arc.rare and between(sources, targets)(arc)


def cued(kind, test=lambda cue: True):
    return lambda arc: isinstance(arc.cue, kind) and test(arc.cue)


def looping(kinds, test):
    """The rare arcs that stay at such a node, if their variables' labels pass the test."""
    return lambda arc: (
        rare(kinds, kinds)(arc) and test([variable.label for variable in arc.changes])
    )


def ends_s(labels):
    return ("position", "s") in labels


HOLES = {
    "calls share a reply": Hole(
        between("called", "calling"), "two_calls automatic_edge serial_calls", 0
    ),
    "a yes runs several calls": Hole(
        between("confirmed", "confirming"), "two_calls confirm automatic_edge two_keys", 12
    ),
    "a tool fails": Hole(cued(Returns, lambda cue: cue.failure), "tool_fails consumes when", 14),
    "a move hands data on": Hole(cued(Arrives), "goes_to local_data", 0),
    "an aside skips the edges": Hole(between("calling", "aside"), "hybrid", 0),
    "a retry forgets the aside": Hole(
        between("aside", "speak"), "hybrid rules_1 automatic_edge two_calls", 0
    ),
    "a hook fails": Hole(cued(Code, lambda cue: cue.fails), "hook code_fails automatic_edge", 3),
    "goto follows a failed start": Hole(rare("seeded", "going"), "goto hook code_fails", 0),
    "a refused message skips the edges": Hole(
        rare("idle", "speak"), "on_message automatic_edge after_reply when", 1
    ),
    "a nudge skips the edges": Hole(
        cued(Fires, lambda cue: not cue.target), "idle automatic_edge after_reply", 3
    ),
    "a timer fires an edge": Hole(cued(Fires, lambda cue: cue.target), "timed_edge", 0),
    "a signal brings data": Hole(
        lambda arc: arc.target[0] == "signal" and len(arc.changes) > 1,
        "signal seeds automatic_edge third_phase",
        7,
    ),
    "a waiting message is no answer": Hole(
        looping("idle handled route called confirmed", lambda labels: labels == ["spoke"]),
        "requires_user_turn waiting_message handler automatic_edge consumes two_keys",
        166,
    ),
    "a turn runs out of transitions": Hole(
        rare("route arrived", "speak"), "few_transitions automatic_edge", 2
    ),
    "a turn runs out of handoffs": Hole(
        rare("going", "speak"), "team automatic_edge two_calls", 11
    ),
    "a resumed turn skips the edges": Hole(
        rare("reviewed", "speak"), "interrupt confirm after_reply automatic_edge", 3
    ),
    "a final phase does not end": Hole(rare("finish", "idle"), "final after_reply unheard", 31),
    "a turn-end action writes": Hole(between("finish", "finish"), "turn_end", 0),
    "the stack moves the conversation": Hole(between("restacking", "going"), "subflow", 1),
    "a tool finishes a sub-flow": Hole(looping("succeeded", ends_s), "subflow automatic_edge", 7),
    "a final phase finishes a sub-flow": Hole(
        looping("route arrived speak reviewed", ends_s), "subflow automatic_edge final", 40
    ),
    "a tool hands a sub-flow data": Hole(
        looping("succeeded", lambda labels: not ends_s(labels)), "subflow local_data", 6
    ),
}


if __name__ == "__main__":
    for name, hole in HOLES.items():
        if not hole.is_noticed():
            seed = next(seed for seed in count() if hole._replace(seed=seed).is_noticed())
            print(f"{name}: {seed}", flush=True)
