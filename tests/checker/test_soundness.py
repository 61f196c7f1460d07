"""The checker against real runs: it proves nothing that they break, and what it finds happens."""

from decimal import Decimal
from itertools import combinations
from random import Random

import pytest
from msgspec.structs import replace

from tests.checker.oracle.comparing import is_proved, model_with
from tests.checker.oracle.world import World
from tests.checker.planted import a_tool, never_run
from turnstep import Above, Arg, Below, Edge, Equals, Flow, Has, In, Limits, Phase, Team
from turnstep.kernel import Event, ReplayFault, Retry, ToolSpec, steps
from turnstep.kernel.spec.layout import Offer
from turnstep.specs import (
    at_most_once,
    check,
    comes_before,
    host,
    on_entering,
    only_after,
    only_if,
    set_once,
)
from turnstep.specs.checker import deciding, shape
from turnstep.specs.checker.model import coverage, limits
from turnstep.specs.checker.model.graph import Model
from turnstep.specs.checker.model.values import argument_classes, candidates, class_of
from turnstep.specs.judge import Judge
from turnstep.specs.rulebook import Rulebook


def proved_among(spec, rules):
    model = model_with(spec, rules)
    return [rule.statement for rule in model.survey.book.watches if is_proved(rule, model)]


def some_rules(world, random):
    phases, rules = list(world.spec.layouts), [world.host]
    rules.append(comes_before(*random.sample(phases, 2)))
    rules += [set_once("x")] * any("x" in (tool.sets or ()) for tool in world.spec.tools)
    for tool in world.tools[:2]:
        rules += [
            at_most_once(tool=tool, per=random.choice([None, "n"])),
            only_after(tool=tool, succeeded=world.tools[-1], each_time=random.random() < 0.3),
            only_if(tool=tool, holds=random.choice(world.tests)),
        ]
    return rules


@pytest.mark.parametrize("seed", range(200, 220))
def test_each_finding_replays_and_breaks_its_rule(seed):
    world = World(seed, small=True)
    spec, rules = world.spec, some_rules(world, Random(seed))
    report = check(spec, rules, budget=1500)
    book = Rulebook.of(spec, rules)
    for finding in (*report.findings, *report.warnings):
        judge, broken = Judge(spec, book), []
        for taken in steps(spec, finding.events):
            assert not isinstance(taken, ReplayFault), finding
            broken = [rule.statement for rule in judge.see(taken)]
        assert judge.trace == list(finding.trace), finding
        assert finding.rule in (*broken, *shape.BUILT_IN, *shape.WARNINGS), finding.text()
    verdicts = [*report.proved, *{each.rule for each in (*report.findings, *report.undecided)}]
    assert all(verdicts.count(watch.statement) == 1 for watch in book.watches)


@pytest.mark.parametrize("seed", range(300, 330))
def test_declaring_less_never_proves_more(seed):
    world = World(seed)
    rules = [rule for rule in some_rules(world, Random(seed)) if rule is not world.host]

    def vague(part):
        return replace(part, sets=None)

    phases = [
        replace(vague(p), goes_to=None, tools=tuple(map(vague, p.tools))) for p in world.spec.phases
    ]
    vaguer = replace(world.spec, phases=tuple(phases), local_keys=None)
    assert set(proved_among(vaguer, rules)) <= set(proved_among(world.spec, rules))


@pytest.mark.parametrize("seed", range(400, 420))
def test_the_shortcuts_change_no_verdict(seed, monkeypatch):
    """They are to leave out the spare arcs, and to take `once` at its word."""
    world = World(seed)
    rules = [rule for rule in some_rules(world, Random(seed)) if not getattr(rule, "per", None)]
    proved, whole = proved_among(world.spec, rules), Model.add
    monkeypatch.setattr(Model, "add", lambda *given, spare=False, **rest: whole(*given, **rest))
    monkeypatch.setattr(deciding, "_is_enforced", lambda watch, spec: False)
    assert proved_among(world.spec, rules) == proved


def test_only_a_route_that_is_long_enough_can_outrun_a_condition(monkeypatch):
    """The survey rules that out where it can, and without that shortcut the proof is lost."""
    phases = [Phase("door"), Phase("desk", tools=[a_tool("pay")]), Phase("out")]
    edges = [Edge("door", "desk", on="enter"), Edge("desk", "out", when=Has("banned"))]
    rules = [only_if(tool="pay", holds=~Has("banned")), host(signals=[])]
    assert check(Flow("f", phases, edges=edges), rules)
    assert check(Flow("f", phases, edges=edges, limits=Limits(transitions=1)), rules).findings
    monkeypatch.setattr(limits, "may_run_out", lambda survey: True)
    assert check(Flow("f", phases, edges=edges), rules, budget=500).undecided


def test_a_retry_after_too_many_handoffs_outruns_a_condition():
    tools = [a_tool("ban", sets=["banned"]), a_tool("pay")]
    edges = [Edge("desk", "out", when=Has("banned"))]
    phases = [Phase("desk", tools=tools), Phase("out")]
    back = Flow("back", phases, edges=edges, handoff_to=["front"], description="The back.")
    front = Flow("front", [Phase("door")], handoff_to=["back"], description="The front.")
    team = Team([front, back], limits=Limits(handoffs=1), local_keys=[])
    report = check(team, [only_if(tool="pay", holds=~Has("banned")), host(signals=[])])
    (finding,) = report.findings
    assert Retry() in finding.events


def test_only_a_start_that_can_fail_lets_goto_skip_the_first_phase():
    def flow(**code):
        return Flow("f", [Phase("terms", **code), Phase("pay")])

    rules = [comes_before("terms", "pay"), host(goes_to=["pay"])]
    assert check(flow(), rules)
    assert not check(flow(handler=never_run, goes_to=[]), rules)


def test_a_sub_flow_ends_with_a_result_only_if_a_tool_has_succeeded():
    phases = [Phase("ask", tools=[a_tool("code", goes_to=["ok"])]), Phase("ok", final=True)]
    auth = Flow("auth", phases, description="Sign in.")
    phases = [Phase("home"), Phase("pay", tools=[a_tool("wire")])]
    flow = Flow("f", phases, edges=[Edge("home", "pay", when=Has("auth"))], subflows=[auth])
    assert check(flow, [only_after(tool="wire", succeeded="code")])


def test_to_begin_a_sub_flow_again_unsets_its_result_though_no_tool_runs():
    auth = Flow("auth", [Phase("ask", tools=[a_tool("code", once=True)])], description="Sign in.")
    phases = [Phase("home"), Phase("desk", tools=[a_tool("join", sets=["member"])])]
    edges = [Edge("home", "desk", on="enter", when=Has("auth"), tool_only=True)]
    edges.append(Edge("desk", "home", on="leave"))
    flow = Flow("f", phases, edges=edges, subflows=[auth], local_keys=[])
    rule = on_entering("home", needs=~Has("member") | Has("auth"))
    assert [finding.rule for finding in check(flow, [rule]).findings] == [rule.statement]


def test_one_write_may_set_a_key_and_hide_it():
    def flow(**options):
        return Flow("f", [Phase("a", tools=[a_tool("login", sets=["user"], once=True)])], **options)

    assert check(flow(local_keys=[]), [set_once("user")])
    (finding,) = check(flow(), [set_once("user")]).findings
    assert "local_keys=[]" in finding.fix


@pytest.mark.parametrize("bound", [10**30, 10**500])
def test_there_are_values_around_the_largest_bounds(bound):
    between = [Above(Arg("n"), bound), Below(Arg("n"), bound + 1)]
    classes = {class_of(between, value) for value in argument_classes(between)}
    for value in (bound - 1, Decimal(f"{bound}.5"), bound + 2):
        assert class_of(between, value) in classes


@pytest.mark.parametrize("kind", coverage.ACCOUNTS)
def test_every_field_is_accounted_for(kind):
    """If this fails, work out what the new field lets the kernel do, and give the model that."""
    assert coverage.unaccounted(kind) == []
    listed = " ".join(coverage.ACCOUNTS[kind].values()).split()
    assert sorted(listed) == sorted(kind.__struct_fields__)


def test_every_event_and_kind_of_tool_is_accounted_for():
    modelled = "Start UserSaid Goto Signal Retry Interrupt Recovered TimerFired Done Failed"
    assumed_away = "AssistantSaid Upgraded"
    assert {kind.__name__ for kind in Event.__args__} == {*modelled.split(), *assumed_away.split()}
    kinds = {"tool", "edge", "jump", "back", "aside", "form", "subflow", "cancel"}
    assert set(Offer.__annotations__["kind"].__args__) == kinds


def test_a_flow_with_an_option_that_the_model_does_not_know_is_undecided(monkeypatch):
    known = [name for name in ToolSpec.__struct_fields__ if name != "once"]
    monkeypatch.setitem(coverage._KNOWN, ToolSpec, known)
    assert check(Flow("f", [Phase("a", tools=[a_tool("pay")])]))
    report = check(
        Flow("f", [Phase("a", tools=[a_tool("pay", once=True)])]), [at_most_once(tool="pay")]
    )
    assert (report.ok, report.proved) == (False, ())
    assert "does not model ToolSpec.once" in report.undecided[0].reason


ANY = [
    None,
    True,
    False,
    -1,
    0,
    0.5,
    1,
    1.0,
    1.25,
    1.5,
    2,
    10**30,
    1e300,
    1e308,
    "",
    "a",
    "1",
    "1.0",
]
ANY += [
    "1.3",
    "<something>",
    {},
    {"a": 1},
    [],
    [1],
    [1, 1],
    ["a"],
    [1, "a"],
    [2, "b"],
    [[1]],
    [True],
]


@pytest.mark.parametrize("subject", ["k", Arg("k")])
def test_every_value_behaves_as_one_that_the_model_has(subject):
    tests = [Has(subject), *(Equals(subject, x) for x in (None, True, 1, 1.5, "a", "1", [1], {}))]
    tests += [kind(subject, n) for kind in (Above, Below) for n in (1, 1.5, 1e300)]
    tests += [In(subject, each) for each in ([], [1], ["a", 1], ["a", "b", 2], [True])]
    values = ANY if subject == "k" else [*ANY, Decimal(1), Decimal("1.3"), [Decimal(1)]]
    for pair in combinations(tests, 2):
        known = candidates(pair) if subject == "k" else argument_classes(pair)
        classes = {class_of(pair, value) for value in known}
        assert [value for value in values if class_of(pair, value) not in classes] == [], pair
