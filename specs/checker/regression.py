"""Findings as pytest tests: writing them, and what they call."""

import re
from collections.abc import Iterable, Sequence

import msgspec

from turnstep.effects import Data, Rejected
from turnstep.kernel import Event, FlowSpec, Goto, Signal, Start, Step, step
from turnstep.specs.checker import shape
from turnstep.specs.checker.checking import BUDGET, check, spec_of
from turnstep.specs.checker.explaining import problem_with
from turnstep.specs.checker.model.survey import Survey
from turnstep.specs.checker.report import Finding
from turnstep.specs.checker.stepping import KERNEL
from turnstep.specs.judge import Judge
from turnstep.specs.rulebook import Rulebook
from turnstep.specs.rules import Host, Rule

_HEAD = '''\
"""Written by `turnstep check`. Each test fails until the flow is mended."""

import runpy
import sys
from pathlib import Path

from turnstep.specs import assert_mended

FOLDER = Path(__file__).parent / {folder!a}
sys.path.insert(0, str(FOLDER))
SOURCE = {loading}
FLOW, RULES = SOURCE[{name!a}], SOURCE.get("RULES", ())
'''

_TEST = """

def test_{title}():
    events = [{events}]
    assert_mended(FLOW, RULES, rule={rule!a}, events=events{budget})
"""


def assert_mended(
    flow: object,
    rules: Iterable[Rule],
    *,
    rule: str,
    events: Sequence[Data] = (),
    budget: int = BUDGET,
) -> None:
    """Fail if these events still break the rule, or if any other conversation does."""
    __tracebackhide__ = True
    spec, rules = spec_of(flow), list(rules)
    book = Rulebook.of(spec, rules)
    known = [each.statement for each in rules if not isinstance(each, Host)]
    if rule not in (*known, *shape.BUILT_IN, KERNEL):
        raise AssertionError(f"The rule {rule!r} is gone. Put it back, or delete this test.")
    if again := _replayed(spec, book, rule, msgspec.convert(events, list[Event])):
        raise AssertionError(again.text())
    report = check(spec, rules, budget=budget)
    if others := [finding.text() for finding in report.findings if finding.rule == rule]:
        raise AssertionError("\n\n".join(others))
    if reasons := [each.reason for each in report.undecided if each.rule == rule]:
        raise AssertionError(f"The rule {rule!r} is not verified. {reasons[0]}")


def source_of_tests(
    findings: Iterable[Finding], folder: str, source: str, name: str, budget: int
) -> str:
    """A test module for the flow `name` in `source`, a file in `folder` or a module.

    `folder` is relative to the test's own. All that comes from the flow is written as literals.
    """
    loading = f"runpy.run_module({source!a})"
    if source.endswith(".py"):
        loading = f"runpy.run_path(str(FOLDER / {source!a}))"
    parts = [_HEAD.format(folder=folder, loading=loading, name=name)]
    for number, finding in enumerate({each.rule: each for each in findings}.values(), 1):
        events = [ascii(msgspec.json.decode(msgspec.json.encode(e))) for e in finding.events]
        words = re.findall(r"[a-z0-9]+", finding.rule.lower())
        parts.append(
            _TEST.format(
                title="_".join([str(number), *words])[:80],
                events="".join(f"\n        {event}," for event in events) + "\n    " * bool(events),
                rule=finding.rule,
                budget="" if budget == BUDGET else f", budget={budget}",
            )
        )
    return "".join(parts)


def _replayed(spec: FlowSpec, book: Rulebook, rule: str, events: list[Event]) -> Finding | None:
    judge = Judge(spec, book)
    for event in events:
        taken = Step(event, *step(judge.state, event))
        if isinstance(taken.effects[0], Rejected) or not _is_declared(taken, book):
            break
        for broken in judge.see(taken):
            if broken.statement == rule:
                return Finding(rule, problem_with(broken, judge.trace), "", tuple(judge.trace))
    return None


def _is_declared(taken: Step, book: Rulebook) -> bool:
    """The kernel takes any signal, seed or start, so the mend may be to say that none comes."""
    event, spec, host = taken.event, taken.state.spec, book.host
    if isinstance(event, Start | Signal):
        if not event.data.keys() <= set(Survey(spec, book).host_keys):
            return False
        if isinstance(event, Start):
            return event.phase in (None, *spec.starts_at)
        return host.signals is None or event.name in host.signals
    return not isinstance(event, Goto) or event.phase in host.goes_to
