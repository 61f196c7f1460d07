"""What a report claims, and what it does not."""

import subprocess
import sys
from typing import TypedDict

import pytest
from returns.result import Success

from benchmarks.large_flows import hand_written_forms, nested_forms, setters, undeclared_tools
from tests.checker.planted import END, VERIFIED_FIRST, VERIFY, a_tool, flow_wide, guarded, never_run
from turnstep import (
    Above,
    Arg,
    Below,
    Edge,
    Equals,
    Flow,
    FlowError,
    Has,
    Key,
    Phase,
    SetupError,
    tool,
)
from turnstep.effects import Persist, TurnFailed
from turnstep.examples import refund
from turnstep.kernel import UserSaid, replay, step
from turnstep.specs import (
    at_most_once,
    check,
    comes_before,
    every_state,
    every_trace,
    host,
    on_entering,
    only_after,
    only_if,
    set_once,
)
from turnstep.specs.checker import stepping
from turnstep.specs.checker.model import sets


def chain(length, *, with_keys=False):
    """Phases in a row, each with an edge forward and an edge back."""
    phases, edges = [], []
    for at in range(length - 1):
        here, ahead = f"p{at}", f"p{at + 1}"
        tools = [a_tool(f"t{at}", sets=[f"k{at}"])] if with_keys else []
        phases.append(Phase(here, tools=tools))
        edges.append(guarded(here, ahead, "next", Has(f"k{at}") if with_keys else None))
        edges.append(Edge(here, f"p{max(at - 1, 0)}", on="back"))
    return Flow("chain", [*phases, Phase(f"p{length - 1}", final=True)], edges=edges)


def test_the_showpiece_reads_as_a_conversation():
    (finding,) = check(refund.flow, rules=refund.RULES).findings
    assert [(line.who, line.what) for line in finding.conversation] == [
        ("Flow", "starts in 'order'"),
        ("User", "writes a message"),
        ("Model", "calls to_complaint"),
        ("Flow", "moves from 'order' to 'complaint'"),
        ("Model", "calls offer_refund"),
        ("Flow", "moves from 'complaint' to 'refund'"),
        ("Model", "calls issue_refund"),
        ("Tool", "issue_refund runs"),
    ]
    assert "when=Has('verified')" in finding.fix
    assert replay(refund.flow.spec, finding.events) == Success(finding.trace[-1].state)


def test_a_rule_that_runs_out_of_budget_is_undecided_and_no_pass():
    report = check(chain(10), budget=1)
    assert (report.ok, report.complete) == (False, False)
    assert not report.findings, "What it did not get to is not unreachable."
    assert "every phase, edge and tool can be reached" in [each.rule for each in report.undecided]
    assert not set(report.proved) & {each.rule for each in report.undecided}
    assert "not verified" in str(report)
    assert report.as_json()["undecided"][0]["reason"].startswith("The budget ran out")


def test_a_budget_that_runs_out_on_one_rule_leaves_the_others_standing():
    rules = [comes_before("p29", "p28"), comes_before("p2", "p1"), comes_before("p28", "p29")]
    report = check(chain(30), rules, budget=10)
    assert report.undecided[0].rule == rules[0].statement
    assert [finding.rule for finding in report.findings] == [rules[1].statement]
    assert rules[2].statement in report.proved


def test_conditions_that_need_too_much_memory_are_undecided(monkeypatch):
    monkeypatch.setattr(sets, "_MOST_NODES", 64)
    report = check(chain(10, with_keys=True))
    assert (report.ok, report.findings) == (False, ())
    assert "too many keys" in report.undecided[0].reason


def test_what_is_true_but_beyond_the_model_is_undecided():
    def pay(cents: int):
        """Pay."""

    pay = tool(pay, allow=Below(Arg("cents"), Key("limit")) & Below("limit", 100), sets=[])
    rule = only_if(tool="pay", holds=Below(Arg("cents"), 100))
    report = check(Flow("f", [Phase("a", tools=[pay])]), [rule], budget=2000)
    assert (report.ok, report.findings) == (False, ())
    assert [each.rule for each in report.undecided] == [rule.statement]


def test_a_declared_type_rules_out_values_of_another():
    class Data(TypedDict):
        total: int

    tools = [a_tool("add", sets=["total"]), a_tool("ship", when=Below("total", 101))]
    rule = only_if(tool="ship", holds=~Above("total", 100))
    assert check(flow_wide("f", [Phase("a", tools=tools)], state_type=Data), [rule])
    assert "sets total to 100.5" in str(check(flow_wide("f", [Phase("a", tools=tools)]), [rule]))


def test_a_trace_longer_than_a_turn_allows_is_still_real():
    flow = chain(50)
    (finding,) = check(flow, [comes_before("p49", "p48")]).findings
    assert not finding.guesses
    assert replay(flow.spec, finding.events).unwrap().phase == "p48"


@pytest.mark.parametrize("make", [setters, hand_written_forms, nested_forms, undeclared_tools])
def test_a_large_flow_is_decided_and_its_search_grows_no_faster_than_the_cube(make):
    small, large = (check(*make(size)) for size in (5, 10))
    assert (large.complete, len(large.findings)) == (True, 1), large
    assert large.states < 8 * small.states


def test_a_trace_without_guesses_beats_a_shorter_one_with():
    phases = [Phase("a", handler=never_run), Phase("b"), Phase("c"), Phase("d")]
    edges = [Edge("a", "b", on="next"), Edge("b", "d", on="next")]
    (finding,) = check(Flow("f", phases, edges=edges), [comes_before("c", "d")]).findings
    assert not finding.guesses


def test_what_only_two_calls_at_once_can_do_is_found():
    tools = [a_tool("take_a", sets=["a"]), a_tool("take_b", sets=["b"])]
    edges = [Edge("pick", "end", when=Has("a") | Has("b"))]
    flow = Flow("f", [Phase("pick", tools=tools), END], edges=edges)
    (finding,) = check(flow, [on_entering("end", needs=~(Has("a") & Has("b")))]).findings
    assert "calls take_a and take_b at once" in finding.text()


def test_a_key_that_no_code_sets_comes_from_the_host_until_the_rules_say_otherwise():
    flow = Flow("f", [Phase("a"), Phase("vip")], edges=[Edge("a", "vip", when=Equals("tier", 1))])
    report = check(flow)
    assert report.ok
    assert "It may supply any value for tier, which no sets= names." in report.assumptions
    assert "is never taken" in check(flow, [host(sets=[])]).findings[0].problem


def test_an_edge_counts_as_taken_though_the_next_handler_overwrites_its_key():
    phases = [
        Phase("a", tools=[a_tool("pick", sets=["x"])]),
        Phase("b", handler=never_run, goes_to=[], sets=["x"]),
    ]
    report = check(Flow("f", phases, edges=[Edge("a", "b", when=Equals("x", 1))]))
    assert report.ok, report


def test_a_declared_goto_is_explored():
    phases = [Phase("id", tools=[VERIFY]), Phase("desk", tools=[a_tool("refund")])]
    assert "never uses goto" in check(Flow("f", phases)).assumptions[0]
    (finding,) = check(Flow("f", phases), [VERIFIED_FIRST, host(goes_to=["desk"])]).findings
    assert "goes to 'desk'" in finding.text()


def test_nothing_is_assumed_of_the_model_the_user_or_the_code():
    phases = [
        Phase("a", tools=[VERIFY]),
        Phase("help", anywhere=True),
        Phase("bill", anywhere=True),
    ]
    edges = [Edge("a", "help", when=Has("verified"), requires_user_turn=True)]
    assert check(Flow("f", phases, edges=edges)).assumptions == (
        "Your application never uses goto or transition_to.",
        "It supplies no value for verified.",
        "A runtime calls the model, and the flow is not changed during a conversation.",
    )


@pytest.mark.parametrize("anywhere", [False, True])
def test_a_second_phase_of_a_digression_that_cannot_go_back_is_a_warning(anywhere):
    second = Phase("details", tools=[a_tool("save")], anywhere=anywhere)
    phases = [Phase("a"), Phase("help", anywhere=True), second]
    report = check(Flow("f", phases, edges=[Edge("help", "details", on="more")]))
    assert report.ok
    assert ["back() can never work" in w.problem for w in report.warnings] == [True] * (
        not anywhere
    )


def test_a_fix_that_would_bring_a_new_finding_is_not_offered():
    """To guard the edge on the key would make the phase unreachable, as only it sets that."""
    phases = [Phase("a"), Phase("b", on_enter=never_run, sets=["x"])]
    flow = flow_wide("f", phases, edges=[Edge("a", "b", on="next")])
    (finding,) = check(flow, [on_entering("b", needs="x")]).findings
    assert finding.fix == ""
    assert "fix" not in finding.text()


def test_a_conversation_that_a_spent_tool_strands_is_a_warning():
    report = check(
        Flow("f", [Phase("pay", tools=[a_tool("pay", once=True, goes_to=["end"])]), END])
    )
    assert report.ok
    (warning,) = report.warnings
    assert "stuck in phase 'pay'" in warning.problem
    assert "gives no answer" in warning.text()


@pytest.mark.parametrize("waits", [False, True])
def test_a_loop_that_the_model_drives_is_a_warning(waits):
    edges = [Edge("a", "b", on="next"), Edge("b", "a", on="next", requires_user_turn=waits)]
    report = check(Flow("f", [Phase("a"), Phase("b")], edges=edges))
    assert report.ok
    assert ["The model may go round" in w.problem for w in report.warnings] == [True] * (not waits)


def test_a_broken_invariant_of_the_kernel_is_reported(monkeypatch):
    def forgetful(state, event):
        after, effects = step(state, event)
        kept = [e for e in effects if not (isinstance(e, Persist) and isinstance(event, UserSaid))]
        return after, tuple(kept) or effects

    monkeypatch.setattr(stepping, "step", forgetful)
    (finding,) = check(Flow("f", [Phase("a", tools=[VERIFY])])).findings
    assert finding.rule == "the kernel keeps its invariants"


class TestPredicates:
    flow = Flow("f", [Phase("a", tools=[a_tool("note", sets=["seen"])])])

    def broken(self, rule):
        return check(self.flow, [rule], budget=5000).findings

    def test_one_that_holds_is_tested_to_a_depth_and_not_proved(self):
        report = check(self.flow, [every_state("fine", lambda state: True)], budget=5000)
        assert report.ok
        assert "fine" not in report.proved
        assert f"fine (none found to depth {report.depth})" in str(report)
        assert report.depth >= 3

    def test_one_may_read_what_the_search_leaves_out(self):
        (finding,) = self.broken(every_state("short", lambda state: state.turn < 8))
        assert finding.trace[-1].state.turn == 8

    def test_one_sees_declared_keys_that_no_condition_reads(self):
        assert self.broken(every_state("unseen", lambda state: "seen" not in state.data))

    def test_one_over_the_trace_gets_the_shortest(self):
        def never_fails(trace):
            return not any(isinstance(e, TurnFailed) for taken in trace for e in taken.effects)

        (finding,) = self.broken(every_trace("no turn fails", never_fails))
        assert len(finding.trace) == 2

    def test_one_that_raises_is_named(self):
        with pytest.raises(FlowError, match="'cheap' raised KeyError"):
            self.broken(every_state("cheap", lambda state: state.data["price"] < 5))


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        (lambda: [at_most_once(tool="issue_refnud")], "Did you mean 'issue_refund'"),
        (lambda: [comes_before("order", "zzz")], "Its phases are: order, verify"),
        (lambda: [at_most_once(tool="zzz")], "does not have"),
        (lambda: [at_most_once(tool=refund.issue_refund)], "Give its name"),
        (lambda: [only_after(tool="issue_refund")], "either phase= or succeeded="),
        (lambda: [comes_before("order", "order")], "Give two phases"),
        (lambda: [host(signals=["paid"])], "names the signal 'paid'"),
        (lambda: [host(sets="tier")], "takes a list"),
        (lambda: [host(), host()], "more than once"),
        (lambda: [lambda state: True], "is no rule"),
        (lambda: [every_state(lambda state: True, "words")], "in words first"),
        (lambda: [on_entering("done", needs=["a"])], "Expected a key or a condition"),
        (lambda: [at_most_once(tool="issue_refund", per="numbr")], "Did you mean 'number'"),
        (lambda: [only_if(tool="issue_refund", holds=Has(Arg("id")))], "not a parameter"),
        (lambda: [on_entering("done", needs=Has(Arg("id")))], "a phase has no arguments"),
        (lambda: [only_after(tool="issue_refund", succeeded=[])], "either phase= or succeeded="),
        (lambda: [set_once("verifed")], "Did you mean 'verified'"),
        (lambda: at_most_once(tool="issue_refund"), "must be a list"),
    ],
)
def test_a_faulty_rule_is_refused(rules, words):
    with pytest.raises(FlowError, match=words):
        check(refund.flow, rules())


def test_a_rule_about_an_edges_tool_is_pointed_to_its_phase():
    with pytest.raises(FlowError, match=r"only_after\(tool=\.\.\., phase='refund'\)"):
        check(refund.flow, [only_after(tool="issue_refund", succeeded="offer_refund")])


def test_a_report_is_true_only_if_it_is_a_pass():
    assert check(chain(3))
    assert not check(chain(3), budget=2)
    assert not check(refund.flow, refund.RULES)


def test_a_budget_of_nothing_is_refused():
    with pytest.raises(SetupError, match="number of states"):
        check(refund.flow, budget=0)


def test_checking_needs_neither_hypothesis_nor_pytest():
    script = """
import sys
sys.modules["hypothesis"] = sys.modules["pytest"] = None
from turnstep.examples.refund import RULES, flow
from turnstep.specs import check
print(len(check(flow, RULES).findings))
from turnstep import SetupError, specs
for name in specs.__all__:
    try:
        getattr(specs, name)
    except SetupError as error:
        print(str(error).partition(". ")[0])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    found, *refusals = done.stdout.splitlines()
    assert found == "1", done.stderr
    names = [line.removesuffix(" needs turnstep's 'specs' extra") for line in refusals]
    assert {name for name in names if "Contract" not in name} == {"KernelMachine", "flow_machine"}


def test_a_message_that_was_waiting_does_not_fire_an_edge_that_needs_an_answer():
    """The phase speaks by itself and any answer leaves it, so only that message meets its tool."""
    desk = Phase("desk", say="Hello.", tools=[a_tool("pay")])
    edges = [Edge("door", "desk", on="enter")]
    edges += [Edge("desk", "out", when=Has("banned"), requires_user_turn=True)]
    flow = Flow("f", [Phase("door"), desk, Phase("out")], edges=edges)
    rule = only_if(tool="pay", holds=~Has("banned"))
    (finding,) = check(flow, [rule, host(signals=[])]).findings
    assert "writes a message before the turn is over" in finding.text()


def test_added_replies_are_assumed_away_only_where_they_would_run_code():
    plain = check(Flow("f", [Phase("a")]))
    hooked = check(Flow("f", [Phase("a", after_reply=lambda ctx: None)]))
    assert ["add_reply" in report.assumptions[0] for report in (plain, hooked)] == [False, True]


def test_a_budget_counts_as_it_did_in_the_first_release():
    """These are the least with which that one passed."""
    assert check(chain(10), budget=46)
    assert check(chain(50), budget=206)
