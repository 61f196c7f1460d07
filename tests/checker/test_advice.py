"""A fix works when it is applied to the source just as it is worded."""

from decimal import Decimal

import pytest

from tests.checker.planted import END, a_tool
from turnstep import Arg, Below, Edge, Flow, FlowError, Has, In, Key, Phase, Team, tool
from turnstep.specs import check, host, on_entering, only_after, only_if, set_once


def fix_for(flow, *rules):
    return check(flow, rules).findings[0].fix


def test_a_condition_is_added_to_the_one_that_a_tool_has():
    def desk(**options):
        tools = [a_tool("sign_in", sets=["user"]), a_tool("verify", sets=["ok"])]
        tools.append(a_tool("pay", **options))
        return Flow("f", [Phase("desk", tools=tools)], local_keys=[])

    rule = only_after(tool="pay", succeeded="verify", each_time=True)
    assert fix_for(desk(when=Has("user")), rule) == (
        "Add Has('ok') to the when= of pay, with &. "
        "Also add 'ok' to its consumes=, so that each run uses it up."
    )
    assert check(desk(when=Has("user") & Has("ok"), consumes=["ok"]), [rule])


@pytest.mark.parametrize(
    ("before", "words", "after"),
    [
        (
            {"when": Has("j")},
            "Add Has('k') to the when= of the edge from 'p' to 'q', with &.",
            {"when": Has("j") & Has("k")},
        ),
        (
            {"on": "next"},
            "Give the edge from 'p' to 'q' when=Has('k'), and tool_only=True.",
            {"on": "next", "when": Has("k"), "tool_only": True},
        ),
    ],
)
def test_an_edge_is_changed_and_not_joined_by_another(before, words, after):
    def flow(options):
        phases = [Phase("p", tools=[a_tool("ask", sets=["k", "j"])]), Phase("q")]
        return Flow("f", phases, edges=[Edge("p", "q", **options)], local_keys=[])

    rule = on_entering("q", needs="k")
    assert fix_for(flow(before), rule) == words
    assert check(flow(after), [rule])


def test_a_bound_on_a_decimal_is_offered():
    def refund(euros: Decimal):
        """Pay it back."""

    flow = Flow("f", [Phase("desk", tools=[tool(refund, sets=[])])])
    rule = only_if(tool="refund", holds=Below(Arg("euros"), 500))
    assert fix_for(flow, rule) == "Give refund allow=Below(Arg('euros'), 500)."


def team(back, **options):
    phases = [Phase("hello", tools=[a_tool("sign_in", sets=["user"], when=~Has("user"))]), END]
    edges = [Edge("hello", END.name, on="bye")]
    return Team([Flow("front", phases, edges=edges, handoff_to=["back"]), back], **options)


def test_no_edge_is_offered_between_two_flows_of_a_team():
    assert fix_for(team(Flow("back", [Phase("stuck")], description="The back."))) == ""


def test_an_edge_in_a_team_is_written_as_its_own_flow_would():
    def back(*more):
        edges = [Edge("ask", "stuck", on="next"), Edge("ask", END.name, on="bye"), *more]
        return Flow("back", [Phase("ask"), Phase("stuck"), END], edges=edges, description="Back.")

    words = f"Add Edge('stuck', {END.name!r}, on='give_up') to the flow 'back'."
    assert fix_for(team(back())) == words
    assert check(team(back(Edge("stuck", END.name, on="give_up"))))


def test_local_keys_go_to_the_team():
    back = Flow("back", [Phase("ask")], description="The back.", handoff_to=["front"])
    assert fix_for(team(back), set_once("user")).startswith("Give the team local_keys=[]")
    assert check(team(back, local_keys=[]), [set_once("user")])


# A misspelt key

FROZEN = Flow("f", [Phase("desk", tools=[a_tool("freeze", sets=["frozen"]), a_tool("pay")])])


def test_a_rule_on_a_tool_that_would_hold_for_a_misspelt_key_is_refused():
    with pytest.raises(FlowError, match="Did you mean 'frozen'"):
        check(FROZEN, [only_if(tool="pay", holds=~Has("frozn")), host(sets=[])])


def test_a_rule_on_a_phase_that_holds_for_a_misspelt_key_gets_a_warning():
    report = check(FROZEN, [on_entering("desk", needs=~Has("frozn")), host(sets=[])])
    assert report.ok
    assert "Did you mean 'frozen'" in report.warnings[0].problem


def test_a_key_that_the_flow_only_reads_is_known():
    @tool(allow=In(Arg("order"), Key("orders")), sets=[])
    def refund(order: str):
        """Pay it back."""

    assert check(Flow("f", [Phase("desk", tools=[refund])]), [set_once("orders")])
