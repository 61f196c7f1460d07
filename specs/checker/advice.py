"""For a broken rule: what went wrong, and the likely fix."""

from collections.abc import Sequence

from turnstep.kernel import FlowSpec, Step
from turnstep.kernel.conditions import describe
from turnstep.specs.checker.search import entries
from turnstep.specs.rules import Fact, Predicate, Watch


def problem(rule: Watch | Predicate) -> str:
    if isinstance(rule, Predicate):
        return "It is not true at the end of this conversation."
    kind, name = rule.trigger
    happens = f"Phase {name!r} can be entered" if kind == "entered" else f"{name} can run"
    if rule.needs is not None:
        return f"{happens} when it is not true that {describe(rule.needs)}."
    if rule.set_by is None or rule.set_by == rule.trigger:
        return f"{happens} twice."
    if rule.set_by.kind == "entered":
        return f"{happens} without passing through phase {rule.set_by.name!r}."
    return f"{happens} though {rule.set_by.name} has not succeeded."


def fix(rule: Watch | Predicate, trace: Sequence[Step], spec: FlowSpec) -> str:
    if isinstance(rule, Predicate):
        return "Close the step at which this conversation goes wrong, with when= or goes_to=."
    kind, name = rule.trigger
    if rule.set_by == rule.trigger:
        return f"Give {name} once=True. In a team, also let only one flow offer it."
    way = _last_way(trace, name if kind == "entered" else None)
    if rule.set_by is None:
        guard = f"an edge with when={rule.needs!r} and tool_only=True"
        return (
            "sets= allows a write and does not promise one, so only a condition makes sure. "
            f"Put {guard} on {way or 'every way there'}."
        )
    key, declared = _proof(rule.set_by, spec)
    guarded = f"give {name}" if kind == "started" else "give every edge that leads there"
    only = "" if kind == "started" else " and tool_only=True"
    advice = f"{guarded} when=Has({key!r}){only}"
    if not declared:
        owner = rule.set_by.name if rule.set_by.kind != "entered" else "code in that first phase"
        advice = f"have {owner} set a key, with sets=[{key!r}], and {advice}"
    advice += ", and let no other code set that key."
    return f"Close {way}. Or {advice}" if way else advice[0].upper() + advice[1:]


def _last_way(trace: Sequence[Step], into: str | None) -> str | None:
    moves = [move for taken in trace for move in entries(taken) if into in (None, move.phase)]
    if not moves or moves[-1].source is None:
        return None
    return f"the way from {moves[-1].source!r} to {moves[-1].phase!r}"


def _proof(fact: Fact, spec: FlowSpec) -> tuple[str, bool]:
    """A key that would show that the fact has happened, and whether code sets it already."""
    for phase in spec.phases:
        for tool in phase.tools:
            if tool.sets and fact.name == (phase.name if fact.kind == "entered" else tool.name):
                return tool.sets[0], True
    return f"{fact.name}_done", False
