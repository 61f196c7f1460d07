"""Flows of a given size, each with its rules, that are hard for a checker in different ways."""

from functools import reduce
from operator import and_

from turnstep import Arg, Below, Edge, Flow, Form, Has, In, Key, Phase, tool
from turnstep.specs import (
    at_most_once,
    comes_before,
    confirmed,
    host,
    on_entering,
    only_after,
    only_if,
)

END = Phase("done", say="Goodbye.", final=True)
QUIET_HOST = host(signals=[], sets=[])


def a_tool(name, **options):
    return tool(lambda: "Done.", name=name, description=f"Do {name}.", **options)


def all_set(keys):
    return reduce(and_, map(Has, keys))


def ladder(size):
    """From each phase the model may go on or fall halfway back. Past the last is the end."""
    names = [f"step_{number}" for number in range(size)]
    phases = [Phase(name, f"Help the customer with {name}.") for name in names]
    edges = []
    for number, name in enumerate(names):
        onward = names[number + 1] if number + 1 < size else "done"
        edges.append(Edge(name, onward, on="go_on"))
        edges.append(Edge(name, names[number // 2] if number else "done", on="go_back"))
    return Flow("ladder", [*phases, END], edges=edges), [comes_before(names[1], names[-1])]


def setters(size):
    """One phase with a tool for each key, and an edge on them all. The last rule is false."""
    keys = [f"key_{number}" for number in range(size)]
    ask = Phase("ask", tools=[a_tool(f"set_{key}", sets=[key]) for key in keys])
    send = Phase("send", tools=[a_tool("submit", sets=[], once=True)])
    edges = [Edge("ask", "send", when=all_set(keys)), Edge("send", "done", on="finish")]
    rules = [only_after(tool="submit", succeeded=f"set_{key}") for key in keys]
    rules += [at_most_once(tool="submit"), on_entering("done", needs="receipt")]
    return Flow("setters", [ask, send, END], edges=edges), [*rules, QUIET_HOST]


def hand_written_forms(size):
    """Each form is a digression with two fields, so they nest. The last rule is false."""
    phases, rules = [Phase("menu")], []
    for form in (f"form_{number}" for number in range(size)):
        keys = [f"{form}_who", f"{form}_what"]
        tools = [a_tool(f"set_{key}", sets=[key]) for key in keys]
        tools.append(a_tool(f"send_{form}", when=all_set(keys), once=True, sets=[]))
        phases.append(Phase(form, tools=tools, anywhere=True))
        rules += [only_after(tool=f"send_{form}", succeeded=f"set_{key}") for key in keys]
        rules.append(at_most_once(tool=f"send_{form}"))
    rules.append(only_after(tool="send_form_0", succeeded="send_form_1"))
    flow = Flow("forms", [*phases, END], edges=[Edge("menu", "done", on="finish")])
    return flow, [*rules, QUIET_HOST]


def nested_forms(size):
    """`Form`s of five fields, which may nest up to the limit. The last rule is false."""

    def pay(account: str, payee: str, euros: int, day: str, note: str):
        """Make a payment."""

    own = In(Arg("account"), Key("accounts")) & Below(Arg("euros"), 1000)
    question = "Pay {euros} from {account} to {payee} on {day}, noting {note}?"
    forms, rules = [], []
    for name in (f"form_{number}" for number in range(size)):
        options = {"allow": own, "confirm": question, "once_per": "payee", "sets": [f"{name}_done"]}
        forms.append(Form(tool(pay, name=name, **options), ask={"euros": "How much?"}))
        rules += [confirmed(tool=name), only_if(tool=name, holds=own)]
        rules += [at_most_once(tool=name, per="payee"), only_after(tool=name, succeeded="sign_in")]
    rules.append(at_most_once(tool="form_0", per="account"))
    home = Phase("home", tools=[a_tool("sign_in", sets=["accounts"])])
    flow = Flow("bank", [home, END], edges=[Edge("home", "done", on="finish")], subflows=forms)
    return flow, [*rules, QUIET_HOST]


def nested_subflows(size):
    """Sub-flows of three phases, each of which may start any other. The last rule is false."""
    subflows, rules = [], []
    for name in (f"task_{number}" for number in range(size)):
        find = a_tool(f"find_{name}", when=Has("user"), sets=[name + "_item"])
        act = a_tool(f"do_{name}", confirm="Shall I?", sets=[])
        phases = [Phase("find", tools=[find]), Phase("act", tools=[act]), Phase("over", final=True)]
        edges = [Edge("find", "act", when=Has(name + "_item")), Edge("act", "over", on="finish")]
        subflows.append(Flow(name, phases, edges=edges, description=f"Do {name}."))
        rules += [only_after(tool=f"do_{name}", succeeded=each) for each in (find.name, "sign_in")]
    rules.append(at_most_once(tool="do_task_0"))
    home = Phase("home", tools=[a_tool("sign_in", sets=["user"])])
    edges = [Edge("home", "done", on="finish")]
    flow = Flow("desk", [home, END], edges=edges, subflows=subflows, local_keys=[])
    return flow, [*rules, QUIET_HOST]


def undeclared_tools(size):
    """No tool has sets=, and each waits for a key of its own. The last rule is false."""
    tools = [a_tool("tool_0")]
    tools += [a_tool(f"tool_{n}", when=Has(f"key_{n}"), once=True) for n in range(1, size)]
    rules = [at_most_once(tool=f"tool_{n}") for n in range(1, size)]
    rules.append(only_after(tool="tool_2", succeeded="tool_1"))
    edges = [Edge("desk", "done", on="finish")]
    return Flow("tools", [Phase("desk", tools=tools), END], edges=edges), [*rules, QUIET_HOST]
