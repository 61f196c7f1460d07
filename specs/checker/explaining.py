"""The words of a verdict: what a finding shows, and why a rule is undecided."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from msgspec.structs import replace as amended

from turnstep.effects import Data, RunTool
from turnstep.kernel import Condition, Has, Step, initial_state
from turnstep.kernel.spec.conditions import Arg, Not, comparisons, describe, keys_read
from turnstep.specs.checker.choosing import Wanted, arguments_for, data_for
from turnstep.specs.checker.model import Survey
from turnstep.specs.checker.model.arcs import Leg
from turnstep.specs.checker.model.keys import Slot
from turnstep.specs.checker.solving import Demand
from turnstep.specs.judge import Marks, follow, with_decimals
from turnstep.specs.rules import Predicate, Watch

_UNSURE = "It could be neither proved nor broken, so it may be false."
_CHAIN = (
    "It may rest on a chain of comparisons with a Key, as a < 5 does on a < b and b < 5, and a "
    "proof takes each by itself. Put the rule's own condition in allow= or when=."
)
_STOPPED = (
    "A way to break it could be neither ruled out nor brought about. It may need a failure at just "
    "the wrong moment, or tasks nested in some order. Guard the tool or the edge itself with when=."
)


def problem_with(rule: Watch | Predicate, trace: Sequence[Step] = ()) -> str:
    """With the `trace` that breaks it, this tells a false condition from an undecided one."""
    if isinstance(rule, Predicate):
        return "It is not true at the end of this conversation."
    kind, name = rule.trigger
    if kind == "changed":
        return f"Once {name} is set, it can change or be hidden by a phase's own data."
    happens = f"Phase {name!r} can be entered" if kind == "entered" else f"{name} can run"
    if rule.needs is not None:
        return f"{happens} {_undecided(rule, rule.needs, trace) or _unmet(rule.needs)}."
    if rule.trigger in rule.set_by:
        return f"{happens} twice{f' with one {rule.per}' if rule.per else ''}."
    (kind, earlier), since = rule.set_by[0], " since it last ran" if rule.cleared_by else ""
    if kind == "confirmed":
        return f"{happens} without the customer's yes."
    if kind == "entered":
        return f"{happens} without passing through phase {earlier!r}{since}."
    if len(rule.set_by) > 1:
        names = ", ".join([fact.name for fact in rule.set_by])
        return f"{happens} though none of {names} has succeeded{since}."
    return f"{happens} though {earlier} has not succeeded{since}."


def _unmet(condition: Condition) -> str:
    if isinstance(condition, Has) and isinstance(condition.key, str):
        return f"without {condition.key}"
    if isinstance(condition, Not):
        return f"though {describe(condition.inner)}"
    return f"though it is not true that {describe(condition)}"


def _undecided(rule: Watch, condition: Condition, trace: Sequence[Step]) -> str:
    """Why the condition is neither true nor false as the trace ends, or "" if it is either."""

    def fails(needs: Condition) -> bool:
        before = trace[-2].state if len(trace) > 1 else initial_state(trace[0].state.spec)
        return follow(replace(rule, needs=needs), Marks(), before, trace[-1])[1]

    if not trace or not fails(condition | ~condition):
        return ""
    test = next(test for test in comparisons(condition) if fails(test | ~test))
    unknown = f"so that it is unknown whether {describe(test)}"
    for side in (test.key, *keys_read(test)):
        if fails(Has(side)):
            name = f"the argument {side.name}" if isinstance(side, Arg) else side
            return f"while {name} is not set, {unknown}"
    return f"with values that cannot be compared, {unknown}"


def guesses_about_arguments(survey: Survey, rule: Watch, trace: Sequence[Step]) -> Iterator[str]:
    """Where a conversation has an argument that is only a stand-in, or rests on a default."""
    read = {test.key for test in comparisons(rule.needs)}
    for run in (each for taken in trace for each in taken.effects if isinstance(each, RunTool)):
        tool = survey.spec.layouts[run.phase].offers[run.name].tool
        assert tool is not None
        for parameter in survey.parameters(tool):
            name = parameter.name
            if name in run.arguments and not parameter.domain.admits(run.arguments[name]):
                yield (
                    f"Some value fits the {name} of {tool.name}. The check could make none, and "
                    "uses a stand-in. Give its schema examples=[...]."
                )
            is_read = tool.name == rule.trigger.name and Arg(name) in read
            if is_read and name not in run.arguments and not parameter.domain.admits(None):
                yield (
                    f"A call of {tool.name} that leaves out {name} has no value for it. If it has "
                    "a default, which its schema does not show, put the rule's condition in allow=."
                )


def doubt(survey: Survey, plan: Sequence[Leg], stuck: Wanted | None) -> str:
    """The likely reason why a plan did not play, and what to do. It may be `stuck` at a call."""
    cause = (
        _refused_value(survey, plan)
        or _rare_step(plan)
        or (_no_arguments(survey, stuck) if stuck else "")
        or (_CHAIN if survey.pairs else _STOPPED)
    )
    return f"{_UNSURE} {cause}"


def _refused_value(survey: Survey, plan: Sequence[Leg]) -> str:
    for variable, value in (change for leg in plan for change in leg.changed.items()):
        slot = variable.label
        if isinstance(slot, Slot) and not survey.can_store(slot.key, value):
            return (
                f"It seems to rest on what state_type= says of {slot.key}, of which a proof uses "
                "only the JSON type. Put the condition in when= or allow=."
            )
    return ""


def _rare_step(plan: Sequence[Leg]) -> str:
    rare = [leg.arc for leg in plan if leg.arc.rare]
    if guesses := [guess for arc in rare for guess in arc.guesses]:
        return f"This could be neither ruled out nor brought about: {guesses[0]}"
    return _STOPPED if rare else ""


def _no_arguments(survey: Survey, wanted: Wanted) -> str:
    tool = wanted.tool
    if _arguments_on_any_data(survey, wanted) is not None:
        return _CHAIN  # The values that the call needs do not suit the rest of the plan.
    if wanted.form and _arguments_on_any_data(survey, wanted._replace(form=None)) is not None:
        return (
            f"It seems to rest on the when= of the form {tool.name}, which a proof does not use. "
            "Put the condition in the tool's allow=."
        )
    if (arguments := _ill_typed(survey, wanted)) is not None:
        shown = ", ".join([f"{name}={value!r}" for name, value in arguments.items()])
        return (
            "It seems to rest on a parameter's type, which a proof does not use. The only way "
            f"found to break it needs a call such as {tool.name}({shown}), which does not fit the "
            "tool's schema. Put the rule's own condition in allow=."
        )
    if _arguments_on_any_data(survey, wanted._replace(earlier=())) is not None:
        return (
            f"It seems to rest on the once_per= of {tool.name} leaving no value for another call. "
            "A proof does not count values. If it is to run only once, give it once=True."
        )
    return _CHAIN if any(name == tool.name for name, _ in survey.compared_with) else ""


def _ill_typed(survey: Survey, wanted: Wanted) -> Data | None:
    """Arguments that would do if the tool took any, of those that are tested or must differ."""
    tool, aim = with_decimals(wanted.tool), wanted.aim
    names = [p.name for p in survey.parameters(wanted.tool) if p.tests or p.name in tool.once_per]
    schema = {"properties": {name: {} for name in names}, "required": names}
    untyped = wanted._replace(tool=amended(tool, schema=amended(tool.schema, parameters=schema)))
    tries = [untyped]
    if aim is not None and aim.demand is not None:  # A false condition makes a clearer example.
        falsified = aim._replace(demand=Demand(Not(aim.demand.condition)))
        tries.insert(0, untyped._replace(aim=falsified))
    found = (_arguments_on_any_data(survey, each) for each in tries)
    return next((each for each in found if each is not None), None)


def _arguments_on_any_data(survey: Survey, wanted: Wanted) -> Data | None:
    data = wanted.data | (data_for(survey, wanted, wanted.data) or {})
    return arguments_for(survey, wanted._replace(data=data))
