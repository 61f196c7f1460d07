"""Deciding one rule: proved on the model, broken on the real kernel, or else undecided."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from turnstep.kernel import Condition, FlowSpec, Has
from turnstep.kernel.spec.conditions import Not, describe, holds
from turnstep.specs.checker.exploring import explore
from turnstep.specs.checker.filling import Aim
from turnstep.specs.checker.model import Model
from turnstep.specs.checker.model.arcs import Arc, Leg
from turnstep.specs.checker.model.keys import Slot
from turnstep.specs.checker.model.sets import States, within
from turnstep.specs.checker.model.survey import bag_for
from turnstep.specs.checker.model.values import SOMETHING_ELSE
from turnstep.specs.checker.playing import Player
from turnstep.specs.checker.report import Finding, Undecided
from turnstep.specs.checker.search import Budget, Goal, best_plan
from turnstep.specs.checker.stepping import Stepper
from turnstep.specs.judge import until_broken
from turnstep.specs.rules import Predicate, Watch


class Proved(NamedTuple):
    rule: str


Verdict = Proved | Finding | Undecided


def decide(watch: Watch, model: Model, stepper: Stepper, budget: Budget) -> Iterator[Verdict]:
    plan = best_plan(model, list(breaches(watch, model)), budget, watch)
    if plan is None:
        yield Proved(watch.statement)
        return
    if watch.trigger.kind == "changed":
        plan[-1] = _overwriting(plan[-1], watch.trigger.name)
    player = Player(model, stepper)
    player.play(plan, _aim(watch))
    finding = partial(Finding, watch.statement, problem_with(watch), "")
    if (length := until_broken(watch, model.spec, player.trace)) is not None:
        yield finding(tuple(player.trace[:length]), guesses_of(plan))
        return
    # The model allows more than the kernel, so this plan may be no conversation while another is.
    if found := next((x for x in explore(model.survey, stepper, budget, watch) if x.broken), None):
        of_rare_arcs = guesses_of([leg for leg in plan if leg.arc.rare])
        yield finding(found.trace, tuple(dict.fromkeys(found.guesses + of_rare_arcs)))
    else:
        why = "It could not be proved, and no conversation was found that breaks it."
        yield Undecided(watch.statement, " ".join([why, *guesses_of(plan)]))


def breaches(watch: Watch, model: Model) -> Iterator[Goal]:
    """Every way in which one arc of the model breaks the rule."""
    kind, name = watch.trigger
    if kind == "changed":
        yield from _changes(name, model)
    elif not _is_enforced(watch, model.spec):
        for arc in model.arcs_with.get(watch.trigger, ()):
            if watch.set_by:
                yield Goal(arc, not watch.allowed_while)
            if watch.needs is not None:
                yield Goal(arc.narrowed(needs=_failing(watch.needs, arc, model)))


def _changes(key: str, model: Model) -> Iterator[Goal]:
    """Each arc that may write the key while it is set. To unset it where it is not is no change."""
    slots, any_of = model.keys.slots(key).values(), model.space.any_of
    is_set = any_of([model.keys.passing(Has(key), slot)[0] for slot in slots])
    for arc in model.arcs:
        if written := [slot for slot in slots if slot in arc.changes]:
            only_unsets = all(within(arc.leaves, slot.cases[0]) for slot in written)
            is_there = any_of([~slot.cases[0] for slot in written])
            yield Goal(arc.narrowed(needs=is_set & is_there if only_unsets else is_set))


def _is_enforced(watch: Watch, spec: FlowSpec) -> bool:
    """Whether it is a rule of once, and each declaration of its tool has the kernel see to that.

    The model has `once`, so for that this is only a shortcut. It does not have `once_per`, and
    takes any second run for one with the same value, which can only find more.
    """
    if watch.trigger not in watch.set_by or watch.allowed_while:
        return False
    tools = [tool for tool in spec.tools if tool.name == watch.trigger.name]
    claims = {(tool.once_per, watch.per in tool.decimals) for tool in tools}
    is_once_per = len(claims) == 1 and tools[0].once_per == (watch.per,)
    return is_once_per or all(tool.once for tool in tools)


def _failing(condition: Condition, arc: Arc, model: Model) -> States:
    """The states in which a condition fails, as the arc enters its phase or starts its tool."""
    assert arc.fact is not None
    if arc.fact.kind == "entered":
        return ~model.keys.where(condition, model.spec.layouts[arc.fact.name].bag)
    layout = model.spec.layouts[arc.source[1]]
    offer = layout.offers[arc.fact.name]
    assert offer.tool is not None
    return model.keys.with_some_arguments(offer.tool, bag_for(layout, offer), but_not=condition)


def _aim(watch: Watch) -> Aim | None:
    """What the arguments of the call that breaks the rule must be like."""
    needs, per = watch.needs, watch.per
    if watch.trigger.kind == "started" and needs is not None:
        return lambda arguments, data, earlier: not holds(needs, data, arguments)
    if per is not None and watch.trigger in watch.set_by:
        return lambda arguments, data, earlier: arguments.get(per) in [x.get(per) for x in earlier]
    return None


def guesses_of(plan: Sequence[Leg]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(guess for leg in plan for guess in leg.arc.guesses))


def problem_with(rule: Watch | Predicate) -> str:
    if isinstance(rule, Predicate):
        return "It is not true at the end of this conversation."
    kind, name = rule.trigger
    if kind == "changed":
        return f"{name} can change after it has been set."
    happens = f"Phase {name!r} can be entered" if kind == "entered" else f"{name} can run"
    if rule.needs is not None:
        return f"{happens} {_unmet(rule.needs)}."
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


def _overwriting(leg: Leg, key: str) -> Leg:
    """A key may change and stay in its class, which the model does not count as a change."""
    slot = next(v for v in leg.arc.changes if isinstance(v.label, Slot) and v.label.key == key)
    return leg._replace(changed={slot: SOMETHING_ELSE} | leg.changed)
