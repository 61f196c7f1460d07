"""The rules that some run breaks, by the oracle's own account of what each rule means."""

from collections import defaultdict, deque
from functools import reduce
from itertools import combinations, permutations
from operator import and_
from typing import NamedTuple

from turnstep import specs
from turnstep.effects import ConfirmationClosed, Entered, RunTool, TaskEnded, TurnFailed
from turnstep.kernel import Arg, Done, Signal, queries
from turnstep.kernel.spec.conditions import holds, keys_read


def broken_rules(world, runs):
    found = {repr(each): each for move in runs.moves for each in _seen_in(world, move)}
    by_data = [rule for each in found.values() for rule in _broken_by_data(world, *each)]
    return list({rule.statement: rule for rule in by_data + _broken_by_order(world, runs)}.values())


# Rules on the data. One step is enough to judge them.


def _seen_in(world, move):
    """Each entry and each start with the data that it met, and each key that was changed."""
    before, after = move.before, move.after
    for effect in move.effects:
        if type(effect) is Entered and _shows_what_it_saw(effect, move):
            yield "entered", effect.phase, queries.scope(after, effect.phase)
        elif type(effect) is RunTool and effect not in before.awaited:
            tool = queries.layout(after).offers[effect.name].tool
            call = after.progress.calls[queries.call_position(after, effect.id)]
            if call.follows == after.progress.calls_written:  # Or later writes are there too.
                data = queries.scope_of(after, tool)
                yield "started", tool.name, data, effect.arguments, tool.consumes
    if after.data is not before.data or after.locals is not before.locals:
        is_undone = before.progress.checkpoint and TurnFailed in map(type, move.effects)
        for key in world.keys:
            old = _held(before.progress.checkpoint if is_undone else before, key)
            new = _held(after, key)
            is_hidden = new.get("") is not None and len(new) > 1
            if old != new and (is_hidden or any(value is not None for value in old.values())):
                yield "changed", key


def _broken_by_data(world, kind, name, data=None, arguments=None, consumed=()):
    """Of all the rules that this breaks, the easiest to prove forbids just such data."""
    if kind == "changed":
        return [specs.set_once(name)]
    tests = [test for test in world.tests if kind == "started" or not isinstance(test.key, Arg)]
    tests = [test for test in tests if set(consumed).isdisjoint(keys_read(test))]
    true = [each for test in tests for each in (test, ~test) if holds(each, data, arguments)]
    if not true:
        return []
    if kind == "entered":
        return [specs.on_entering(name, needs=~reduce(and_, true))]
    return [specs.only_if(tool=name, holds=~reduce(and_, true))]


def _shows_what_it_saw(entry, move):
    """Later in the same step, a waiting signal may merge its data, or a sub-flow may end."""
    before, effects = move.before, move.effects
    inputs = [each.event for each in before.queue] + [move.event] * bool(before.awaited)
    if any(isinstance(each, Signal) and each.data for each in inputs):
        return False
    later = effects[next(at for at, each in enumerate(effects) if each is entry) + 1 :]
    return not (
        before.spec.subflow_named and any(isinstance(each, Entered | TaskEnded) for each in later)
    )


def _held(state, key):
    return {at: bag[key] for at, bag in [("", state.data), *state.locals.items()] if key in bag}


# Rules on the order of things. They depend on the way by which a state was reached.


class Demand(NamedTuple):
    """A rule breaks if its `trigger` comes while it is at risk.

    It is at risk from the start if `at_first`, and from any of `raised_by` to any of `cleared_by`.
    """

    rule: object
    trigger: tuple
    at_first: bool
    cleared_by: list
    raised_by: list


def _demands(world, facts):
    phases = [("entered", name) for name in world.spec.layouts]
    for first, then in permutations(phases, 2):
        yield Demand(specs.comes_before(first[1], then[1]), then, True, [first], [])
    for tool in world.tools:
        start, failure = ("started", tool), ("failed", tool)
        yield Demand(specs.at_most_once(tool=tool), start, False, [failure], [start])
        earlier = [({"phase": entry[1]}, [entry]) for entry in phases]
        for some in (*zip(world.tools), *combinations(world.tools, 2)):
            earlier.append(({"succeeded": some}, [("succeeded", name) for name in some]))
        for option, clearing in earlier:
            yield Demand(specs.only_after(tool=tool, **option), start, True, clearing, [])
            anew = specs.only_after(tool=tool, each_time=True, **option)
            yield Demand(anew, start, True, clearing, [start])
    for fact in facts:
        match fact:
            case "started for", tool, n:
                rule = specs.at_most_once(tool=tool, per="n")
                yield Demand(rule, fact, False, [("failed for", tool, n)], [fact])
            case "started with", tool, arguments:
                agreed = ("agreed", tool, arguments)
                yield Demand(specs.confirmed(tool=tool), fact, True, [agreed], [fact, ("a yes",)])


def _facts_of(move):
    before, event, after = move.before, move.event, move.after
    for task in before.awaited:
        if type(task) is RunTool and getattr(event, "id", None) == task.id:
            if isinstance(event, Done):
                yield "succeeded", task.name
            elif event.error.kind == "error":
                yield "failed", task.name
                yield "failed for", task.name, repr(task.arguments.get("n"))
    for effect in move.effects:
        if type(effect) is Entered:
            yield "entered", effect.phase
        elif type(effect) is ConfirmationClosed and effect.confirmed:
            yield ("a yes",)
            for call in before.question.confirmation.calls:
                yield "agreed", call.name, repr(sorted(call.arguments.items()))
        elif type(effect) is RunTool and effect not in before.awaited:
            yield "started", effect.name
            yield "started for", effect.name, repr(effect.arguments.get("n"))
            yield "started with", effect.name, repr(sorted(effect.arguments.items()))
            # Calls in one reply count in their order, even if a later one was quicker.
            later = after.progress.calls[queries.call_position(after, effect.id) + 1 :]
            yield from (("succeeded", call.name) for call in later if call.output)


def _broken_by_order(world, runs):
    """Each state gets the demands that are at risk on any way to it, until none gets more."""
    onward, known = defaultdict(set), {}
    for move in runs.moves:
        facts = tuple(_facts_of(move))
        onward[move.source].add((facts, move.target))
        known |= dict.fromkeys(facts)
    demands = list(_demands(world, known))
    triggered, cleared, raised = defaultdict(set), defaultdict(set), defaultdict(set)
    for number, demand in enumerate(demands):
        triggered[demand.trigger].add(number)
        for table, facts in ((cleared, demand.cleared_by), (raised, demand.raised_by)):
            for fact in facts:
                table[fact].add(number)

    at_risk = {0: {number for number, demand in enumerate(demands) if demand.at_first}}
    waiting, broken = deque([0]), set()
    while waiting:
        source = waiting.popleft()
        for facts, target in onward[source]:
            risks = at_risk[source]
            for fact in facts:
                broken |= risks & triggered[fact]
                risks = (risks - cleared[fact]) | raised[fact]
            if target not in at_risk or not risks <= at_risk[target]:
                at_risk[target] = risks | at_risk.get(target, risks)
                waiting.append(target)
    return [demands[number].rule for number in sorted(broken)]
