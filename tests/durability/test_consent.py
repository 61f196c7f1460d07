"""A policy under simulated faults, and that simulation against planted bugs."""

from collections import Counter

import pytest
from msgspec.structs import replace

from tests.durability.consent import ConsentSimulation
from tests.durability.simulator import small_scale
from turnstep.effects import ConfirmationClosed
from turnstep.kernel import Recovered, Upgraded
from turnstep.kernel.turn import admission, consent, heard, screening


@pytest.fixture(autouse=True)
def _small_scale():
    with small_scale():
        yield


def test_no_fault_pays_without_a_yes_or_lets_a_secret_through():
    runs = [ConsentSimulation(seed).run() for seed in range(60)]
    steps = [step for run in runs for step in run.steps]
    between = sum((run.between for run in runs), Counter())
    assert min(between[what] for what in ("cut off", "crash", "deploy")) >= 5
    assert sum(len(run.world.paid) for run in runs) >= 20
    assert sum(type(step.event) is Recovered for step in steps) >= 10
    assert sum(type(step.event) is Upgraded and bool(step.state.question) for step in steps) >= 3
    closed = [e for step in steps for e in step.effects if isinstance(e, ConfirmationClosed)]
    assert {each.confirmed for each in closed} == {True, False}


# Each bug is a function of the kernel, what replaces it, and the complaint.
BUGS = {
    "any message answers the open question": (
        (consent, "may_answer", lambda d, message, cause: d.question is not None),
        "without a yes",
    ),
    "a question that was cut off stays open": (
        (heard, "_note_loss", lambda *_: None),
        "without a yes",
    ),
    "allow is not judged": ((admission, "holds", lambda *_: True), "is not allowed"),
    "once_per claims nothing": ((admission, "claims", lambda *_: ()), "refunded twice"),
    "a question is not vetted": (
        (admission, "_propose", lambda d, c, asked: replace(c, arguments=None, proposed=asked)),
        "address got out",
    ),
    "no message is screened": ((screening, "_guardrails", lambda d: []), "card number"),
}


@pytest.mark.parametrize("bug", BUGS)
def test_the_customers_own_records_show_a_planted_bug(monkeypatch, bug):
    planted, complaint = BUGS[bug]
    monkeypatch.setattr(*planted)
    monkeypatch.setattr(ConsentSimulation, "is_audited", False)
    with pytest.raises(AssertionError, match=complaint):
        for seed in range(500):
            ConsentSimulation(seed).run()
