"""The checker agrees with the oracle, and the oracle would notice if it did not."""

import pytest

from tests.checker.oracle import evidence_of


@pytest.mark.parametrize("seed", range(60))
def test_the_checker_allows_all_that_any_run_of_a_small_flow_does(seed):
    assert list(evidence_of(seed).faults()) == []


@pytest.mark.parametrize("seed", range(30))
def test_the_checker_allows_all_that_random_runs_of_a_larger_flow_do(seed):
    assert list(evidence_of(seed, small=False).faults()) == []
