"""Deciding one rule: proved on the model, broken on the real kernel, or else undecided."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from turnstep.kernel import Condition, FlowSpec, Has, Step, ToolSpec
from turnstep.kernel.spec.conditions import Arg, Key, comparisons, operand
from turnstep.specs.checker.choosing import Aim, Wanted, aims_at
from turnstep.specs.checker.explaining import doubt, guesses_about_arguments, problem_with
from turnstep.specs.checker.exploring import explore
from turnstep.specs.checker.model import Model
from turnstep.specs.checker.model.arcs import Arc, Leg
from turnstep.specs.checker.model.keys import Slot
from turnstep.specs.checker.model.sets import States, within
from turnstep.specs.checker.model.survey import bag_for
from turnstep.specs.checker.playing import Player
from turnstep.specs.checker.report import Finding, Undecided
from turnstep.specs.checker.search import Budget, Goal, OutOfBudget, best_plan
from turnstep.specs.checker.solving import Demand
from turnstep.specs.checker.stepping import Stepper
from turnstep.specs.judge import until_broken
from turnstep.specs.rules import Watch


class Proved(NamedTuple):
    rule: str


Verdict = Proved | Finding | Undecided


def decide(watch: Watch, model: Model, stepper: Stepper, budget: Budget) -> Iterator[Verdict]:
    plan = best_plan(model, list(breaches(watch, model)), budget, watch)
    if plan is None:
        yield Proved(watch.statement)
        return
    if watch.trigger.kind == "changed":
        plan[-1] = _overwriting(plan, watch.trigger.name, model)
    stuck: Wanted | None = None
    for tried, aim in _attempts(plan, watch, model, budget):
        player = Player(model, stepper)
        player.play(tried, aim)
        if (length := until_broken(watch, model.spec, player.trace)) is not None:
            yield _finding(watch, model, player.trace[:length], guesses_of(tried))
            return
        stuck = player.stuck
    # The model allows more than the kernel, so these plans may be no conversation while another is.
    if found := next((x for x in explore(model.survey, stepper, budget, watch) if x.broken), None):
        of_rare_arcs = guesses_of([leg for leg in plan if leg.arc.rare])
        yield _finding(watch, model, found.trace, found.guesses + of_rare_arcs)
    else:
        yield Undecided(watch.statement, doubt(model.survey, tried, stuck))


def _attempts(
    plan: list[Leg], watch: Watch, model: Model, budget: Budget
) -> Iterator[tuple[list[Leg], Aim | None]]:
    """The plans to play, the most telling first, each with the aim of its last call.

    The best plan may leave a condition undecided, as when a key is unset, or need an argument of
    another type. One that makes the condition false comes before it, unless it has more guesses.
    """
    aims = aims_at(watch)
    if len(aims) < 2:
        yield plan, next(iter(aims), None)
        return
    is_false, is_unmet = aims
    yield plan, is_false
    clearer = _well_typed_plan(is_false, watch, model, budget)
    if clearer and len(guesses_of(clearer)) <= len(guesses_of(plan)):
        yield clearer, is_false
    yield plan, Aim()  # The data may change between a question and its yes.
    yield plan, is_unmet
    if other := _well_typed_plan(is_unmet, watch, model, budget):
        yield from [(clearer, is_false)] if clearer else []
        yield other, is_unmet


def _well_typed_plan(aim: Aim, watch: Watch, model: Model, budget: Budget) -> list[Leg] | None:
    """The best plan whose last call can have that aim with arguments that fit its schema."""
    assert aim.demand is not None
    tests = list(comparisons(watch.needs))
    if not any(isinstance(each.key, Arg) or isinstance(operand(each), Key) for each in tests):
        return None  # It would be the same plan.
    arcs = model.arcs_with.get(watch.trigger, [])
    goals = [Goal(arc.narrowed(needs=_meeting(aim.demand, arc, model))) for arc in arcs]
    try:
        return best_plan(model, goals, budget, watch)
    except OutOfBudget:
        return None


def _finding(watch: Watch, model: Model, trace: Sequence[Step], guesses: Sequence[str]) -> Finding:
    guesses = [*guesses, *guesses_about_arguments(model.survey, watch, trace)]
    problem = problem_with(watch, trace)
    return Finding(watch.statement, problem, "", tuple(trace), tuple(dict.fromkeys(guesses)))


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
            if written[1:]:  # One write may set the key and hide it at once.
                shared, *own = slots
                hidden = model.keys.passing(Has(key), shared)[0] & any_of(~x.cases[0] for x in own)
                yield Goal(arc.narrowed(leaves=hidden))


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
    return model.keys.with_some_arguments(*_started_by(arc, model), but_not=condition)


def _meeting(demand: Demand, arc: Arc, model: Model) -> States:
    """The states in which the arc can start its tool with well-typed arguments that meet this."""
    tool, bag = _started_by(arc, model)
    holds = model.keys.in_call(demand.condition, bag, tool)
    among = model.keys.well_typed(tool) & (holds if demand.holds else ~holds)
    return model.keys.with_some_arguments(tool, bag, among=among)


def _started_by(arc: Arc, model: Model) -> tuple[ToolSpec, str | None]:
    """The tool, and the bag of local data that it sees."""
    assert arc.fact is not None
    layout = model.spec.layouts[arc.source[1]]
    offer = layout.offers[arc.fact.name]
    assert offer.tool is not None
    return offer.tool, bag_for(layout, offer)


def guesses_of(plan: Sequence[Leg]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(guess for leg in plan for guess in leg.arc.guesses))


def _overwriting(plan: Sequence[Leg], key: str, model: Model) -> Leg:
    """The last leg. A key may change and stay in its class, which the model does not count."""
    leg = plan[-1]
    slot = next(v for v in leg.arc.changes if isinstance(v.label, Slot) and v.label.key == key)
    used = [each.changed[slot] for each in plan if slot in each.changed]
    return leg._replace(changed={slot: model.survey.other_value(key, used)} | leg.changed)
