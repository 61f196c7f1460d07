"""The shop's policy is proved, and each fault that is planted in it is found."""

import pytest
from msgspec.structs import replace
from returns.result import Success

from tests.checker.planted import a_tool
from turnstep import Arg, Edge, Flow, Has, In, Phase
from turnstep.examples.shop import OWN_ORDER, RULES, flow
from turnstep.kernel import ActionSpec, PhaseSpec, replay
from turnstep.specs import check, host
from turnstep.specs.edits import with_phase, with_tool

SPEC = flow.spec
TOOLS = {tool.name: tool for tool in SPEC.tools}
(SWITCH,) = Flow("f", [Phase("a", tools=[a_tool("switch_account", sets=["customer"])])]).spec.tools


def offering(spec, phase, *tools):
    return with_phase(spec, phase, tools=(*spec.layouts[phase].phase.tools, *tools))


def a_second_sign_in():
    return with_tool(SPEC, "sign_in_by_name", when=None)


def a_way_around_signing_in():
    spec = with_tool(SPEC, "show_order", allow=None)
    return replace(spec, edges=(*spec.edges, Edge("sign_in", "serve", on="as_guest")))


def an_unconfirmed_copy():
    express = PhaseSpec("express", tools=(replace(TOOLS["cancel_order"], confirm=False),))
    edges = (Edge("serve", "express", on="hurry"), Edge("express", "goodbye", on="finish"))
    return replace(SPEC, phases=(*SPEC.phases, express), edges=SPEC.edges + edges)


# The spec, the start of a rule that it breaks, what the finding shows, and its Model lines.
FAULTS = {
    "confirm= removed": (
        with_tool(SPEC, "cancel_order", confirm=False),
        "cancel_order runs only on the customer's yes",
        "Give cancel_order a confirm=",
        2,
    ),
    "the ownership condition removed": (
        with_tool(SPEC, "cancel_order", allow=None),
        "cancel_order runs only if",
        "calls cancel_order(order='A3')",
        2,
    ),
    "once_per removed": (
        with_tool(SPEC, "exchange_order", once_per=()),
        "exchange_order runs at most once for each order",
        "Give exchange_order once_per='order'.",
        4,
    ),
    "a second sign-in allowed": (
        a_second_sign_in(),
        "customer never changes",
        "calls sign_in_by_email and sign_in_by_name at once",
        1,
    ),
    "once for each size, not each order": (
        with_tool(SPEC, "exchange_order", once_per=("order", "size")),
        "exchange_order runs at most once for each order",
        "calls exchange_order(order='A1', size='M')",
        4,
    ),
    "ownership turned round": (
        with_tool(SPEC, "redirect_order", allow=~OWN_ORDER),
        "redirect_order runs only if",
        "calls redirect_order(order='A3'",
        2,
    ),
    "an exception to ownership": (
        with_tool(SPEC, "show_order", allow=OWN_ORDER | In(Arg("order"), ["DEMO"])),
        "show_order runs only if",
        "calls show_order(order='",
        2,
    ),
    "signing in taken for ownership": (
        with_tool(SPEC, "exchange_order", allow=Has("customer")),
        "exchange_order runs only if",
        "asks 'Exchange A3 for size L?",
        2,
    ),
    "a way around signing in": (
        a_way_around_signing_in(),
        "show_order runs only after",
        "calls as_guest",
        2,
    ),
    "a tool that switches accounts": (
        offering(SPEC, "serve", SWITCH),
        "customer never changes",
        "switch_account succeeds and sets customer to '<something else>'",
        2,
    ),
    "a look-up that declares no writes": (
        with_tool(SPEC, "show_order", sets=None),
        "orders never changes",
        "Give show_order a sets= that leaves out orders.",
        2,
    ),
    "an unconfirmed copy in another phase": (
        an_unconfirmed_copy(),
        "cancel_order runs only on the customer's yes",
        "moves from 'serve' to 'express'",
        3,
    ),
    "a hand-over that forgets the customer": (
        with_phase(SPEC, "person", actions=(ActionSpec("tidy_up", sets=("customer",)),)),
        "customer never changes",
        "the action tidy_up of 'person' sets customer",
        1,
    ),
    "a customer that a phase may keep to itself": (
        replace(SPEC, local_keys=("customer",)),
        "customer never changes",
        "in the phase's own data",
        1,
    ),
}


def test_the_policy_is_proved_and_the_report_says_what_it_trusted():
    report = check(flow, RULES)
    assert report.ok, report
    assert {rule.statement for rule in RULES} < set(report.proved)
    assert "The guard of cancel_order." in report.trusted
    assert "The function that writes the question for cancel_order." in report.trusted
    assert any("model's judgement" in each for each in report.trusted)


def test_a_question_that_leaves_out_an_argument_and_a_tool_with_no_rule_are_named():
    spec = with_tool(SPEC, "redirect_order", confirm="Redirect {order}?")
    report = check(spec, [rule for rule in RULES if "show_order" not in rule.statement])
    assert "The question for redirect_order, which leaves out street." in report.trusted
    assert report.unmentioned == ("show_order",)


def test_a_host_that_may_seed_the_orders_breaks_it():
    report = check(flow, [*RULES, host(sets=["customer", "orders"])])
    assert "opens the conversation with customer" in str(report.findings[0])


@pytest.mark.parametrize("name", FAULTS)
def test_the_fault_is_found_with_a_shortest_conversation(name):
    spec, rule, shows, replies = FAULTS[name]
    report = check(spec, RULES)
    assert report.complete, report
    finding = next(each for each in report.findings if each.rule.startswith(rule))
    assert shows in " ".join(finding.text().split()), finding
    assert [line.who for line in finding.conversation].count("Model") == replies, finding
    assert replay(spec, finding.events) == Success(finding.trace[-1].state)
