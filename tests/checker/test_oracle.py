"""The checker agrees with the oracle, and the oracle would notice if it did not."""

from random import Random

import pytest

from tests.checker.oracle import evidence_of, features
from tests.checker.oracle.holes import HOLES
from tests.checker.oracle.rules import broken_rules
from tests.checker.oracle.runs import random_runs, without_words
from tests.checker.oracle.world import World

EXHAUSTED = (8, 9, 82, 122, 160, 170, 172, 176, 222, 247, 262, 330, 334, 445, 473)
"""Small flows with few states, which have every feature between them."""


def test_the_exhausted_flows_use_every_feature():
    used = set().union(*(World(seed, small=True).features for seed in EXHAUSTED))
    assert used == features.ODDS.keys()


@pytest.mark.parametrize("seed", EXHAUSTED)
def test_the_checker_allows_all_that_any_run_does(seed):
    evidence = evidence_of(seed)
    assert evidence.runs.complete
    assert evidence.broken
    assert list(evidence.faults()) == []


@pytest.mark.parametrize("seed", range(1000, 1030))
def test_the_checker_allows_all_that_the_runs_of_further_flows_do(seed):
    assert list(evidence_of(seed).faults()) == []


@pytest.mark.parametrize("seed", range(9))
def test_the_checker_allows_all_that_random_runs_of_a_larger_flow_do(seed):
    assert list(evidence_of(seed, small=False).faults()) == []


@pytest.mark.parametrize("seed", EXHAUSTED)
def test_no_long_run_gets_beyond_what_was_exhausted(seed):
    """States that differ only in their words count as one, and that must lose nothing."""
    every = evidence_of(seed)
    world = every.world
    some = random_runs(world, Random(seed), count=10, length=100)
    known = {without_words(world, state) for state in every.runs.states[1:]}
    assert {without_words(world, state) for state in some.states[1:]} <= known
    statements = {rule.statement for rule in every.broken}
    assert {rule.statement for rule in broken_rules(world, some)} <= statements


@pytest.mark.parametrize("name", HOLES)
def test_the_oracle_notices_a_hole_in_the_model(name):
    hole = HOLES[name]
    evidence = evidence_of(hole.seed, with_just=hole.features)
    assert list(evidence.faults()) == []
    with hole.planted():
        assert any(evidence.faults())
