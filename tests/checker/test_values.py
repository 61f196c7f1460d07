"""A finding has only values that the runtime accepts, and a doubt about values is explained."""

import os
import subprocess
import sys
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from ipaddress import IPv4Address
from typing import Annotated, Any, Literal, TypedDict
from uuid import UUID

import pydantic
import pytest
from msgspec import Meta

from tests.checker.planted import a_tool
from turnstep import (
    Above,
    Arg,
    Below,
    Edge,
    Equals,
    Flow,
    Form,
    Has,
    In,
    Key,
    Phase,
    Runtime,
    tool,
)
from turnstep.effects import RunTool
from turnstep.specs import (
    ScriptedModel,
    at_most_once,
    call,
    check,
    every_trace,
    on_entering,
    only_if,
    set_once,
)

X = Arg("x")
KEYS = ["daily", "balance", "orders", "delivered"]
LOGIN = a_tool("login", sets=KEYS, ensures=KEYS)
IBAN = Annotated[str, Meta(pattern=r"^[A-Z]{2}\d{20}$")]


@dataclass
class Seat:
    row: Annotated[int, Meta(ge=10)]
    price: Decimal


def a_flow(*tools, **options):
    return Flow("f", [Phase("desk", tools=list(tools))], **{"local_keys": []} | options)


def paying(kind, *default, ran=None, **options):
    """A tool with one parameter, `x`, which notes in `ran` each value that it really gets."""

    def pay(x):
        """Pay."""
        ran.append(x)

    pay.__annotations__, pay.__defaults__ = {"x": kind}, default
    return tool(pay, sets=[], **options)


def runs_in(trace):
    return [e for taken in trace for e in taken.effects if type(e) is RunTool and e.name == "pay"]


def the_finding(flow, rule):
    report = check(flow, [rule])
    assert report.complete, report
    (finding,) = report.findings
    return finding


def the_doubt(flow, rule):
    report = check(flow, [rule])
    assert not report.findings, report
    (reason,) = [each.reason for each in report.undecided if each.rule == rule.statement]
    assert "may be false" in reason
    return reason


def really_run(flow, trace):
    """Make the calls of `pay` on a real runtime, with the data that the trace ends with."""
    script = [call("pay", **run.arguments) for run in runs_in(trace)]
    with Runtime(flow, model=ScriptedModel([*script, "Done."])) as runtime:
        runtime.conversation(state=trace[-1].state.data).send_sync("Pay.")


@pytest.mark.parametrize("policy", [{}, {"allow": Has(X)}])
@pytest.mark.parametrize(
    "kind",
    [
        *(int, float, bool, str, bytes, Decimal, date, datetime, time, timedelta, UUID),
        *(IPv4Address, pydantic.HttpUrl, Seat, list[Seat], tuple[int, date], dict[str, int], IBAN),
        Literal["economy", "premium"],
        Annotated[int, Meta(le=-7, multiple_of=5)],
        Annotated[float, Meta(gt=0, lt=0.1)],
        Annotated[str, Meta(max_length=1)],
        Annotated[str, Meta(pattern=r"^[^@\s]+@x\.\w{5,}$", min_length=20)],
        Annotated[set[int], Meta(min_length=3)],
        Annotated[Decimal, pydantic.Field(gt=5)],
    ],
    ids=str,
)
def test_the_runtime_runs_each_call_of_a_finding(kind, policy):
    ran = []
    flow = a_flow(paying(kind, ran=ran, **policy))
    finding = the_finding(flow, at_most_once(tool="pay"))
    really_run(flow, finding.trace)
    assert (len(ran), finding.guesses) == (2, ())


def test_exploring_makes_only_calls_that_fit():
    ran = []
    flow = a_flow(paying(Annotated[int, Meta(ge=1000)], ran=ran))
    finding = the_finding(flow, every_trace("nothing is paid", lambda steps: not runs_in(steps)))
    really_run(flow, finding.trace)
    assert ran == [1000]


def test_a_schema_that_ties_its_arguments_together_is_met():
    schema = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}}
    schema["anyOf"] = [{"required": ["a"]}, {"required": ["b"]}]
    flow = a_flow(tool(lambda **given: None, name="pay", description="Pay.", schema=schema))
    finding = the_finding(flow, at_most_once(tool="pay"))
    assert [run.arguments for run in runs_in(finding.trace)] == [{"b": 1}] * 2


@pytest.mark.parametrize(
    ("kind", "rule", "value"),
    [
        (Annotated[int, Meta(ge=1000, multiple_of=50)], Below(X, 2020), 2050),
        (Annotated[float, Meta(gt=0)], ~Below(X, 0.5), 0.25),
        (Decimal, Below(X, 500), Decimal(500)),
        (Annotated[Decimal, pydantic.Field(gt=5)], Below(X, 500), Decimal(500)),
        (list[Decimal], ~In(X, [19.99]), [Decimal("19.99")]),
        (Literal["economy", "business"], Equals(X, "economy"), "business"),
        (int | None, Has(X), None),
    ],
    ids=str,
)
def test_a_false_rule_is_broken_with_a_value_that_fits(kind, rule, value):
    ran = []
    flow = a_flow(paying(kind, ran=ran))
    really_run(flow, the_finding(flow, only_if(tool="pay", holds=rule)).trace)
    assert ran == [value]


@pytest.mark.parametrize(
    ("pay", "rule"),
    [
        (paying(Annotated[int, Meta(gt=0)]), Above(X, 0)),
        (paying(Annotated[Decimal, pydantic.Field(gt=0)]), Above(X, 0)),
        (paying(Literal["economy", "premium"]), In(X, ["economy", "premium"])),
        (paying(int), Has(X)),
        (paying(int, 4), Has(X)),
        (paying(Decimal), Above(X, 0) | Below(X, 1)),
        (paying(int, allow=Below(X, 6)), ~Above(X, 5)),
        # A list passes this allow=, and cannot be compared with a text.
        (paying(str, allow=In(X, ["economy", "premium"])), ~Equals(X, "business")),
    ],
)
def test_a_rule_that_rests_on_a_type_is_undecided_and_says_so(pay, rule):
    reason = the_doubt(a_flow(pay), only_if(tool="pay", holds=rule))
    assert "a parameter's type" in reason
    assert "allow=" in reason


def test_a_way_that_a_type_rules_out_does_not_hide_another():
    flow = a_flow(LOGIN, paying(Annotated[int, Meta(gt=0)]))
    finding = the_finding(flow, only_if(tool="pay", holds=Above(X, 0) & ~Has("orders")))
    assert "orders" in finding.trace[-1].state.data


@pytest.mark.parametrize(
    ("kind", "allow", "rule"),
    [
        *(
            (kind, allow, rule)
            for kind in (int, float, Decimal, Annotated[int, Meta(ge=500, multiple_of=50)])
            for allow, rule in [
                (Below(X, Key("daily")), Below(X, Key("balance"))),
                (Below(X, Key("daily")), Below(X, 1000)),
                (~Above(X, Key("balance")), Below(X, Key("balance"))),
                (Below(X, Key("daily")) & Below("daily", Key("balance")), Below(X, 1000)),
            ]
        ),
        *(
            (kind, In(X, Key("orders")), rule)
            for kind in (str, int, Decimal, IBAN, list[str])
            for rule in (In(X, Key("delivered")), ~In(X, Key("delivered")))
        ),
    ],
    ids=str,
)
def test_arguments_and_stored_values_are_chosen_together(kind, allow, rule):
    ran = []
    flow = a_flow(LOGIN, paying(kind, ran=ran, allow=allow))
    finding = the_finding(flow, only_if(tool="pay", holds=rule))
    assert "unknown" not in finding.problem
    really_run(flow, finding.trace)
    really_run(a_flow(LOGIN, paying(kind, ran=ran, allow=allow & ~rule)), finding.trace)
    assert len(ran) == 2


def test_stored_values_fit_the_state_type_and_keep_to_the_rest_of_the_plan():
    class Account(TypedDict):
        daily: Decimal
        balance: Annotated[int, Meta(ge=5000)]
        orders: dict[str, int]
        delivered: list[str]

    pay = paying(Decimal, allow=Below(X, Key("daily")), when=Below("balance", 6000))
    flow = a_flow(LOGIN, pay, state_type=Account)
    data = (
        the_finding(flow, only_if(tool="pay", holds=Below(X, Key("balance")))).trace[-1].state.data
    )
    assert 5000 <= data["balance"] < min(6000, Decimal(data["daily"]))


@pytest.mark.parametrize(
    "pay",
    [
        paying(str, allow=In(X, Key("orders")) & ~In(X, Key("delivered"))),
        paying(int, allow=In(X, Key("orders")) & ~In(X, Key("delivered"))),
        paying(Annotated[int, Meta(ge=100)], allow=Below(X, Key("balance"))),
        paying(Decimal, allow=Above(X, Key("daily")) & Below(X, Key("balance"))),
        paying(int, allow=Equals("daily", Key("balance")) | Below(X, Key("balance"))),
        paying(Annotated[int, Meta(ge=50)], allow=Below(X, 5) | Below(X, Key("daily"))),
    ],
)
def test_a_tool_is_reached_though_its_allow_needs_particular_data(pay):
    assert check(a_flow(LOGIN, pay))


def test_a_key_that_only_a_phase_may_hold_is_written_there():
    class Data(TypedDict):
        customer: str

    phases = [Phase("which", tools=[a_tool("find", sets=["payment"])]), Phase("why")]
    edges = [Edge("which", "why", when=Has("payment"))]
    assert check(Flow("f", phases, edges=edges, local_keys=["payment"], state_type=Data))
    # `ensures` is about the flow's data, in which the type leaves no room for this key.
    phases[0] = Phase("which", tools=[a_tool("find", sets=["payment"], ensures=["payment"])])
    report = check(Flow("f", phases, edges=edges, local_keys=["payment"], state_type=Data))
    assert "No conversation enters phase 'why'" in report.findings[-1].problem


def test_a_typed_key_is_overwritten_with_a_value_of_its_type():
    class Data(TypedDict):
        customer: int

    flow = a_flow(a_tool("login", sets=["customer"], ensures=["customer"]), state_type=Data)
    assert type(the_finding(flow, set_once("customer")).trace[-1].state.data["customer"]) is int


def test_a_stand_in_is_owned_up_to_and_an_example_takes_its_place():
    pattern = r"^(?=.*77)(?=.*ab)\w{4}$"
    flow = a_flow(paying(Annotated[str, Meta(pattern=pattern)]))
    (guess,) = the_finding(flow, at_most_once(tool="pay")).guesses
    assert "uses a stand-in" in guess
    flow = a_flow(paying(Annotated[str, Meta(pattern=pattern, examples=["ab77"])]))
    assert the_finding(flow, at_most_once(tool="pay")).guesses == ()


def test_a_default_that_the_schema_does_not_show_is_a_guess():
    flow = a_flow(paying(Decimal, Decimal(3)))
    (guess,) = the_finding(flow, only_if(tool="pay", holds=Has(X))).guesses
    assert "leaves out x" in guess


def test_a_text_for_a_pattern_is_the_same_in_every_process():
    code = "from turnstep.specs.checker.model.texts import *; print(*texts({'pattern': '[^a]{9}'}))"
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": n}
        )
        for n in "12"
    }
    assert len(outputs) == 1


def test_a_false_condition_is_preferred_to_one_that_is_undecided():
    flow = a_flow(a_tool("login", sets=KEYS), paying(str, allow=In(X, Key("orders"))))
    finding = the_finding(flow, only_if(tool="pay", holds=~In(X, Key("delivered"))))
    assert finding.problem == "pay can run though the argument x is in the stored delivered."
    assert runs_in(finding.trace)[-1].arguments["x"] in finding.trace[-1].state.data["delivered"]


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (only_if(tool="pay", holds=~In(X, Key("orders"))), "while orders is not set"),
        (only_if(tool="pay", holds=~Above(X, 5)), "with values that cannot be compared"),
        (on_entering("desk", needs=~Above("daily", Key("balance"))), "while daily is not set"),
    ],
)
def test_a_condition_that_is_only_undecided_is_not_called_false(rule, words):
    flow = a_flow(LOGIN, paying(str, when=~Has("orders")))
    assert words in the_finding(flow, rule).problem


def test_a_rule_that_rests_on_a_chain_of_comparisons_says_so():
    flow = a_flow(LOGIN, paying(int, allow=Below(X, Key("daily")), when=Below("daily", 5)))
    assert "chain of comparisons" in the_doubt(flow, only_if(tool="pay", holds=Below(X, 5)))


def test_a_rule_that_rests_on_the_state_type_says_so():
    class Data(TypedDict):
        tier: Literal["gold", "silver"]

    pay = paying(int, when=Has("tier"))
    flow = a_flow(a_tool("login", sets=["tier"]), pay, state_type=Data)
    rule = only_if(tool="pay", holds=In("tier", ["gold", "silver"]))
    assert "what state_type= says of tier" in the_doubt(flow, rule)


def test_a_form_is_filled_as_its_when_asks_and_a_rule_that_rests_on_that_says_so():
    @tool(sets=[])
    def pay(reason: Literal["lost", "stolen"], police: str | None = None):
        """Pay."""

    flow = a_flow(subflows=[Form(pay, when={"police": Equals("reason", "stolen")})])
    is_stolen = Equals(Arg("reason"), "stolen")
    (run,) = runs_in(the_finding(flow, only_if(tool="pay", holds=~is_stolen)).trace)
    assert run.arguments == {"reason": "stolen", "police": "A1"}
    rule = only_if(tool="pay", holds=~is_stolen | Has(Arg("police")))
    assert "the when= of the form pay" in the_doubt(flow, rule)


def test_a_rule_that_rests_on_there_being_one_value_says_so():
    flow = a_flow(paying(str, allow=Equals(X, "all"), once_per="x"))
    assert "the once_per= of pay" in the_doubt(flow, at_most_once(tool="pay"))


def test_an_argument_of_any_type_is_given_a_number_for_a_bound():
    flow = a_flow(LOGIN, paying(Any, allow=Above(X, Key("daily"))))
    assert the_finding(flow, only_if(tool="pay", holds=Equals(X, Key("daily")))).guesses == ()


def test_one_yes_may_run_two_calls_with_different_arguments():
    def pick(plan: str):
        """Pick a plan."""

    tools = [tool(pick, sets=["plan"], ensures=["plan"], confirm="Take {plan}?")]
    phases, edges = (
        [Phase("desk", tools=tools), Phase("out")],
        [Edge("desk", "out", when=Has("plan"))],
    )
    finding = the_finding(Flow("f", phases, edges=edges, local_keys=[]), set_once("plan"))
    assert "calls pick(plan='A1') and pick(plan='A2') at once" in finding.text()
