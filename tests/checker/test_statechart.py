"""python-statemachine both ways, and the drawings."""

from itertools import pairwise
from random import Random

import pytest
from statemachine import State, StateChart, StateMachine
from statemachine.exceptions import TransitionNotAllowed

from tests.checker.oracle.world import World
from tests.checker.planted import END, a_tool, guarded, never_run
from turnstep import Above, Edge, Flow, FlowError, Has, Phase
from turnstep.adapters.statechart import dot, from_statemachine, mermaid, to_statemachine
from turnstep.effects import Entered
from turnstep.examples import helpdesk, refund
from turnstep.kernel import initial_state, step
from turnstep.specs import check, host

SHOP = Flow(
    "shop",
    [
        Phase("cart", tools=[a_tool("route_order", goes_to=["pay", "end"])]),
        Phase("pay", handler=never_run),
        Phase("help", anywhere=True),
        END,
    ],
    edges=[guarded("cart", "pay", "buy", Above("sum", 0)), Edge("pay", "end", when=Has("paid"))],
)


def after(flow, *events):
    machine = to_statemachine(flow)()
    for event, details in events:
        machine.send(event, **details)
    (state,) = machine.configuration
    return state.name


def test_the_machine_follows_edges_guards_and_choices():
    buy = ("buy", {"data": {"sum": 3}})
    assert after(SHOP) == "cart"
    assert after(SHOP, buy, ("route", {"data": {"paid": True}})) == "end"
    assert after(SHOP, ("route_order", {"to": "end"})) == "end"
    assert after(SHOP, buy, ("to_help", {}), ("go_back", {"to": "pay"})) == "pay"
    with pytest.raises(TransitionNotAllowed):
        after(SHOP, ("buy", {"data": {"sum": 0}}))


@pytest.mark.parametrize("seed", range(30))
def test_every_move_of_the_kernel_is_a_transition_of_the_machine(seed):
    world, random = World(seed), Random(seed)
    spec, state = world.spec, initial_state(world.spec)
    world.host = host(signals=world.host.signals, sets=world.host.sets)  # It never uses goto.
    chart = to_statemachine(spec)
    arrows = {(t.source.name, t.target.name) for each in chart.states for t in each.transitions}
    finals = {phase.name for phase in spec.phases if phase.final}
    for _ in range(100):
        state, effects = step(state, world.event(state, random.choice))
        for move in (effect for effect in effects if isinstance(effect, Entered)):
            assert move.source in (None, *finals) or (move.source, move.phase) in arrows


def test_phases_may_have_names_that_the_library_cannot_take():
    names = ["send", "model", "states", "a b", "next", "phase_send"]
    edges = [Edge(a, b, on="next") for a, b in pairwise(names)]
    flow = Flow("f", [Phase(name) for name in names], edges=edges)
    assert [after(flow, *[("next", {})] * count) for count in range(6)] == names
    assert after(helpdesk.team, ("handoff_to_billing", {})) == "billing.explain"


def test_an_event_that_the_library_cannot_take_is_refused_by_name():
    flow = Flow("f", [Phase("a"), END], edges=[Edge("a", "end", on="send")])
    with pytest.raises(FlowError, match="'send'"):
        to_statemachine(flow)
    assert "a --> p1 : send" in mermaid(flow.spec)


class Ticket(StateMachine):
    new = State(initial=True)
    working = State()
    closed = State(final=True)

    accept = new.to(working)
    close = working.to(closed, cond="solved", unless="disputed") | new.to(closed)
    error_found = working.to(new)


PROMPTS = {"new": "Ask.", "working": "Help.", "closed": "Bye."}
GUARDS = {"solved": Has("fix"), "disputed": Has("dispute")}


def test_a_flat_machine_becomes_a_flow():
    working = Phase("", "Help.", tools=[a_tool("solve", sets=["fix"])])
    flow = from_statemachine(Ticket, PROMPTS | {"working": working}, guards=GUARDS, greet=True)
    assert (flow.spec.name, flow.spec.initial, flow.spec.greet) == ("Ticket", "new", True)
    assert flow.spec.edges == (
        Edge("new", "working", on="accept"),
        Edge("new", "closed", on="close"),
        guarded("working", "closed", "close", Has("fix") & ~Has("dispute")),
        Edge("working", "new", on="error_found"),
    )
    assert check(flow).ok


def test_a_plain_flow_survives_the_round_trip():
    edges = [Edge("a", "b", on="next"), Edge("b", "a", on="again"), Edge("b", "z", on="next")]
    flow = Flow("f", [Phase("a", "A"), Phase("b", "B"), Phase("z", "Z", final=True)], edges=edges)
    assert (
        from_statemachine(to_statemachine(flow), {"a": "A", "b": "B", "z": "Z"}).spec == flow.spec
    )


def test_all_that_cannot_be_carried_over_is_refused_by_name():
    class Rich(StateChart):
        idle = State(initial=True, exit="tidy")

        class busy(State.Compound):
            inner = State(initial=True)

        begin = idle.to(busy, cond="is_ready", validators="is_valid")
        tick = idle.to.itself(internal=True)
        stop = busy.to(idle)

        def on_enter_idle(self): ...

        def before_stop(self): ...

    with pytest.raises(FlowError) as refusal:
        from_statemachine(Rich, {"idle": "Wait.", "bussy": "Work."})
    for name in ("tidy", "is_ready", "is_valid", "on_enter_idle", "before_stop", "bussy"):
        assert repr(name) in str(refusal.value)
    for words in ("'busy' has no prompt", "'busy' holds other states", "from 'idle' to 'idle'"):
        assert words in str(refusal.value)


def test_the_callbacks_of_an_instances_model_or_listener_are_refused_too():
    class Plain(StateMachine):
        a = State(initial=True)
        b = State(final=True)
        go = a.to(b)

    class Audit:
        def on_enter_b(self): ...

    assert from_statemachine(Plain(), {"a": "A", "b": "B"}).spec.initial == "a"
    for machine in (Plain(Audit()), Plain(listeners=[Audit()])):
        with pytest.raises(FlowError, match="'on_enter_b'"):
            from_statemachine(machine, {"a": "A", "b": "B"})


def test_what_is_no_machine_is_refused():
    with pytest.raises(FlowError, match="Expected a StateMachine"):
        from_statemachine(refund.flow, {})


def test_mermaid_draws_each_way_and_a_digression_once():
    assert mermaid(SHOP.spec).splitlines()[2:] == [
        '    state "end" as p3',
        '    state "any phase" as p4',
        "    [*] --> cart",
        "    p3 --> [*]",
        "    cart --> pay : route_order",
        "    cart --> p3 : route_order",
        "    cart --> pay : buy [sum #62; 0]",
        "    p4 --> help : to_help",
        "    pay --> p3 : [paid is set]",
        "    pay --> p4 : handler",
        "    help --> p4 : go_back",
    ]


def test_names_stay_text_in_both_drawings():
    odd = 'x" --> <b>;\n}\\'
    spec = Flow(odd, [Phase("a"), Phase(odd), Phase("lone")], edges=[Edge("a", odd, on="go")]).spec
    assert 'state "x#34; --#62; #60;b#62;#59;#10;#125;#92;" as p1' in mermaid(spec)
    assert "    lone\n" in mermaid(spec)
    assert r'p1 [label="x\" --> <b>; }\\"];' in dot(spec)
    assert 'p0 -> p1 [label="go"];' in dot(spec)
