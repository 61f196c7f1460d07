"""`turnstep check` passes on each example, and its rules are ones that could be broken."""

import pytest
from msgspec.structs import replace

from tests.cli.command import in_process
from tests.examples.conversations import CONVERSATIONS
from turnstep.examples import booking
from turnstep.specs import check


@pytest.mark.parametrize("name", CONVERSATIONS)
def test_the_check_passes_with_no_warning(name):
    done = in_process("check", name)
    assert done.returncode == 0, done.stdout
    assert "complete search" in done.stdout
    assert "Warning" not in done.stdout


def test_booking_breaks_its_rule_if_the_deposit_does_not_guard_the_last_edge():
    spec = booking.flow.spec
    edges = [replace(e, when=None, on="finish") if e.target == "booked" else e for e in spec.edges]
    report = check(replace(spec, edges=tuple(edges)), rules=booking.RULES)
    assert not report.ok
    assert "deposit is set on entering phase 'booked'" in str(report.findings[0])
