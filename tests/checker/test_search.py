"""The search's shortcuts: they save work on large flows, and change no verdict or plan's cost."""

from itertools import cycle, pairwise, permutations, product
from random import Random

import pytest

from benchmarks.large_flows import all_set
from tests.checker.oracle.comparing import is_proved, model_with
from tests.checker.oracle.world import World
from tests.checker.planted import a_tool
from turnstep import Edge, Flow, Has, Phase
from turnstep.effects import RunTool
from turnstep.specs import check, comes_before, host, on_entering, only_after
from turnstep.specs.checker import search
from turnstep.specs.checker.deciding import breaches
from turnstep.specs.checker.model import START
from turnstep.specs.checker.model.arcs import Arc
from turnstep.specs.checker.model.sets import Space, within
from turnstep.specs.checker.search import Budget, Goal, best_plan, by_guesses, leading_to, meeting

KEYS = ("a", "b", "c", "d")
SEEDS = range(15)


def errands(seed):
    """Tools that each write a key or two and wait for others, so that many keys have one writer."""
    random = Random(seed)
    tools = {"desk": [], "aside": []}
    for at, key in enumerate(KEYS):
        options = {"sets": [key, *random.sample([k for k in KEYS if k != key], seed % 5 == at)]}
        if at and random.random() < 0.5:
            options["when"] = Has(needed := random.choice(KEYS[:at]))
            options["consumes"] = [needed] * (random.random() < 0.3)
        if random.random() < 0.3:
            options["goes_to"] = [random.choice(["desk", "till"])]
        if random.random() < 0.2:
            options["confirm"] = "Go on?"
        tools[random.choice(["desk", "desk", "aside"])].append(a_tool(f"set_{key}", **options))
    pay = a_tool("pay", sets=[], when=all_set(random.sample(KEYS, 2)))
    phases = [Phase("desk", tools=tools["desk"]), Phase("till", tools=[pay])]
    phases.append(Phase("aside", tools=tools["aside"], anywhere=True))
    edges = [Edge("desk", "till", when=all_set(random.sample(KEYS, 3)))]
    rules = [host(signals=[], sets=random.sample(KEYS, random.random() < 0.2))]
    rules.append(only_after(tool="pay", succeeded="pay"))
    for key, each_time in product(KEYS, (False, True)):
        rules.append(only_after(tool="pay", succeeded=f"set_{key}", each_time=each_time))
    return Flow("errands", phases, edges=edges).spec, rules


def anything(seed):
    world = World(seed)
    rules = [only_after(tool=a, succeeded=b) for a, b in permutations(world.tools[:3], 2)]
    rules.append(comes_before(*list(world.spec.layouts)[-2:]))
    return world.spec, [*rules, world.host]


def modelled(spec, rules):
    model = model_with(spec, rules)
    return model, model.survey.book.watches


def costs(model, watches):
    """That of the best plan that breaks each rule, or None if the rule is proved."""
    plans = [best_plan(model, list(breaches(w, model)), Budget(10**9), w) for w in watches]
    return [plan and sum(by_guesses(leg.arc) for leg in plan) for plan in plans]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("flows", [errands, anything])
def test_knowing_which_keys_are_still_unset_changes_no_verdict(flows, seed, monkeypatch):
    model, watches = modelled(*flows(seed))
    proved = [is_proved(watch, model) for watch in watches]
    monkeypatch.setattr(search, "_before_any", lambda facts, model: model.space.everything)
    assert [is_proved(watch, model) for watch in watches] == proved


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("flows", [errands, anything])
def test_a_key_is_unset_until_one_of_its_writers_has_happened(flows, seed):
    model, _ = modelled(*flows(seed))
    for facts in (facts for facts in model.writers.values() if None not in facts):
        outside = ~search._before_any(facts, model)
        into = {n: [a for a in arcs if a.fact not in facts] for n, arcs in model.arcs_into.items()}
        goals = [Goal(arc.narrowed(leaves=outside)) for arcs in into.values() for arc in arcs]
        found = leading_to(model, goals, Budget(10**9), None, into)
        assert meeting(found, {START: model.start}) is None


@pytest.mark.parametrize("seed", SEEDS)
def test_paying_for_needed_calls_in_advance_finds_as_cheap_a_plan(seed, monkeypatch):
    model, watches = modelled(*errands(seed))
    monkeypatch.setattr(search, "_MANY_CALLS", 1)
    paying = costs(model, watches)
    monkeypatch.setattr(search, "_unavoidable", lambda *given: {})
    assert costs(model, watches) == paying


def test_a_plan_that_repeats_a_paid_call_is_not_taken_for_the_cheapest(monkeypatch):
    """To ring in each room looks free, once the first ring is paid for. A pass is cheaper."""
    ring, rooms = a_tool("ring", sets=["bell"]), [f"room_{number}" for number in range(5)]
    phases = [Phase(rooms[0], tools=[ring, a_tool("apply", sets=["pass"], when=Has("bell"))])]
    phases += [Phase(name, tools=[ring]) for name in rooms[1:]]
    edges = [
        Edge(source, target, on=f"to_{target}", when=is_open | Has("pass"), tool_only=True)
        for (source, target), is_open in zip(pairwise(rooms), cycle([Has("bell"), ~Has("bell")]))
    ]
    rules = [on_entering(rooms[-1], needs="ticket"), host(signals=[])]
    model, watches = modelled(Flow("rooms", phases, edges=edges).spec, rules)
    cheapest = costs(model, watches)
    monkeypatch.setattr(search, "_MANY_CALLS", 1)
    assert costs(model, watches) == cheapest


@pytest.mark.parametrize("order", list(permutations("abc")))
def test_a_call_that_some_plan_can_do_without_is_not_paid_for(order, monkeypatch):
    tools = [a_tool(f"set_{key}", sets=[key]) for key in order]
    tools.append(a_tool("pay", when=Has("a") | all_set("bc")))
    rules = [only_after(tool="pay", succeeded="pay")]
    model, watches = modelled(Flow("f", [Phase("desk", tools=tools)]).spec, rules)
    cheapest = costs(model, watches)
    monkeypatch.setattr(search, "_MANY_CALLS", 1)
    assert costs(model, watches) == cheapest


def setters(size):
    keys = [f"key_{number}" for number in range(size)]
    ask = Phase("ask", tools=[a_tool(f"set_{key}", sets=[key]) for key in keys])
    phases = [ask, Phase("send", tools=[a_tool("submit", sets=[])])]
    return keys, Flow("setters", phases, edges=[Edge("ask", "send", when=all_set(keys))])


def test_the_work_of_a_proof_does_not_grow_with_the_keys_that_it_does_not_need():
    def work(size):
        rules = [only_after(tool="submit", succeeded="set_key_0")]
        model, (watch,) = modelled(setters(size)[1].spec, rules)
        budget = Budget(10**9)
        assert not search.is_reachable(model, breaches(watch, model), budget, watch)
        return budget.spent

    assert work(30) == work(3)


def test_many_needed_calls_are_planned_without_trying_every_order(monkeypatch):
    def in_one_order(*given, depth_first=False):
        assert depth_first
        return layers(*given, depth_first=True)

    layers = search.layers
    monkeypatch.setattr(search, "layers", in_one_order)
    keys, flow = setters(20)
    (finding,) = check(flow, [only_after(tool="submit", succeeded="submit")]).findings
    runs = [
        effect.name
        for taken in finding.trace
        for effect in taken.effects
        if type(effect) is RunTool
    ]
    assert sorted(runs) == sorted(["submit", *(f"set_{key}" for key in keys)])


@pytest.mark.parametrize("seed", range(20))
def test_an_arc_changes_the_last_variables_that_will_do_to_their_first_values_that_will(seed):
    random, space = Random(seed), Space()
    variables = tuple(space.variable(name, range(3)) for name in "abcde")

    def at(values):
        return space.all_of([v.equals(value) for v, value in zip(variables, values, strict=True)])

    def rank(values):
        return [(new != was, new) for was, new in zip(old, values, strict=True)]

    old, *allowed = random.sample(list(product(range(3), repeat=5)), 20)
    bits = space.all_of([each.bits for each in variables])
    arc = Arc(START, START, space.everything, variables, bits, space.everything)
    leg, best = arc.take(at(old), space.any_of(map(at, allowed))), min(allowed, key=rank)
    assert within(leg.point, at(best))
    assert leg.changed == {v: b for v, a, b in zip(variables, old, best, strict=True) if a != b}


def test_a_key_in_a_phases_own_data_is_not_taken_for_a_flag_of_the_same_name():
    tools = [a_tool("pay", once=True, when=Has("spent")), a_tool("spend", sets=["spent"])]
    assert check(
        Flow("f", [Phase("pay", tools=tools)]), [only_after(tool="pay", succeeded="spend")]
    )
