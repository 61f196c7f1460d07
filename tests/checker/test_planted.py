import pytest

from tests.checker.planted import FAULTS
from turnstep.specs import check


@pytest.mark.parametrize("name", FAULTS)
def test_the_fault_is_found(name):
    build, rule, shows, guess = FAULTS[name]
    report = check(*build(mended=False))
    assert report.complete
    assert not report.ok
    assert {finding.rule for finding in report.findings} == {rule}, report
    assert rule not in (*report.proved, *report.tested)
    finding = report.findings[0]
    assert shows in finding.text()
    assert [guess in each for each in finding.guesses] == ([] if guess is None else [True]), report


@pytest.mark.parametrize("name", FAULTS)
def test_its_mended_twin_is_clean(name):
    report = check(*FAULTS[name].build(mended=True))
    assert report.ok, report
    assert FAULTS[name].rule in (*report.proved, *report.tested)
