"""Flows with one planted fault each. Called with `mended=True`, each gives its sound twin."""

from typing import NamedTuple

from msgspec.structs import replace

from turnstep import (
    Above,
    Action,
    Arg,
    Below,
    ConversationFlow,
    Edge,
    Equals,
    Flow,
    Form,
    Has,
    In,
    Key,
    Limits,
    Phase,
    Team,
    phase,
    tool,
)
from turnstep.specs import (
    at_most_once,
    comes_before,
    confirmed,
    every_state,
    host,
    on_entering,
    only_after,
    only_if,
)
from turnstep.specs.checker.shape import CAN_END, NO_LOOP, REACHABLE

FAULTS = {}

VERIFIED_FIRST = only_after(tool="refund", succeeded="verify")
CHARGED_ONCE = at_most_once(tool="charge")
TERMS_FIRST = comes_before("terms", "pay")
NO_SIGNALS = host(signals=[])


class Planted(NamedTuple):
    """`rule` is the one that breaks, and `shows` is in its finding. `guess` is in its one guess."""

    build: object
    rule: str
    shows: str
    guess: str | None


def planted(rule, shows, guess=None):
    def register(build):
        FAULTS[build.__name__] = Planted(build, getattr(rule, "statement", rule), shows, guess)
        return build

    return register


def never_run():
    raise AssertionError("The checker runs none of a flow's code.")


def a_tool(name, **options):
    return tool(never_run, name=name, description="A tool.", **{"sets": []} | options)


def flow_wide(*given, **options):
    """A flow whose code writes nothing to a phase's own data."""
    return Flow(*given, local_keys=[], **options)


def guarded(source, target, on, when):
    return Edge(source, target, on=on, when=when, tool_only=True)


VERIFY = a_tool("verify", sets=["verified"])
END = Phase("end", final=True)


@planted(VERIFIED_FIRST, "calls refund")
def a_tool_on_offer_too_early(mended):
    refund = a_tool("refund", when=Has("verified") if mended else None)
    return Flow("f", [Phase("desk", tools=[VERIFY, refund])]), [VERIFIED_FIRST]


@planted(VERIFIED_FIRST, "calls proceed")
def a_condition_that_does_not_guard_its_edge(mended):
    phases = [Phase("id", tools=[VERIFY]), Phase("desk", tools=[a_tool("refund")])]
    edge = Edge("id", "desk", on="proceed", when=Has("verified"), tool_only=mended)
    return Flow("f", phases, edges=[edge]), [VERIFIED_FIRST]


@planted(VERIFIED_FIRST, "calls to_desk")
def a_phase_that_is_open_from_anywhere(mended):
    desk = Phase("desk", tools=[a_tool("refund")], anywhere=not mended)
    phases = [Phase("id", tools=[a_tool("verify", goes_to=["desk"])]), desk]
    return Flow("f", phases), [VERIFIED_FIRST]


@planted(VERIFIED_FIRST, "look_up succeeds and sets verified", guess="sets=[...]")
def a_tool_that_declares_no_writes(mended):
    tools = [VERIFY, a_tool("look_up", sets=["order"] if mended else None)]
    phases = [Phase("desk", tools=[*tools, a_tool("refund", when=Has("verified"))])]
    return Flow("f", phases), [VERIFIED_FIRST]


@planted(VERIFIED_FIRST, "the action remember of 'desk' sets verified")
def an_action_that_sets_the_proof(mended):
    action = Action(never_run, name="remember", sets=["seen" if mended else "verified"])
    tools = [VERIFY, a_tool("refund", when=Has("verified"))]
    return Flow("f", [Phase("desk", tools=tools, actions=[action])]), [VERIFIED_FIRST]


@planted(VERIFIED_FIRST, "sends the signal verify", guess="host(signals=")
def a_signal_that_stands_in_for_a_tool(mended):
    phases = [Phase("id", tools=[VERIFY]), Phase("desk", tools=[a_tool("refund")])]
    flow = Flow("f", phases, edges=[Edge("id", "desk", on="verify")])
    return flow, [VERIFIED_FIRST, NO_SIGNALS] if mended else [VERIFIED_FIRST]


@planted(VERIFIED_FIRST, "calls handoff_to_billing")
def a_handoff_around_the_front_desk(mended):
    front = Flow("front", [Phase("id", tools=[VERIFY])], handoff_to=["billing"])
    refund = a_tool("refund", when=Has("verified") if mended else None)
    return Team([front, Flow("billing", [Phase("desk", tools=[refund])])]), [VERIFIED_FIRST]


@planted(VERIFIED_FIRST, "opens the conversation with verified")
def a_proof_that_the_host_may_seed(mended):
    tools = [VERIFY, a_tool("refund", when=Has("verified"))]
    seeds = host(sets=[] if mended else ["verified"])
    return Flow("f", [Phase("desk", tools=tools)]), [VERIFIED_FIRST, seeds]


@planted(CHARGED_ONCE, "calls charge twice at once")
def a_double_call(mended):
    pay = Phase("pay", tools=[a_tool("charge", goes_to=["end"], once=mended)])
    return Flow("f", [pay, END], edges=[Edge("pay", "end", on="cancel")]), [CHARGED_ONCE]


@planted(CHARGED_ONCE, "approves charge")
def an_approval_taken_for_a_limit(mended):
    charge = a_tool("charge", approval=True, once=mended, sets=["paid"], when=~Has("paid"))
    return Flow("f", [Phase("pay", tools=[charge])]), [CHARGED_ONCE]


@planted(CHARGED_ONCE, "calls handoff_to_sales")
def once_in_one_flow_of_a_team(mended):
    shop = Flow("shop", [Phase("pay", tools=[a_tool("charge", once=True)])], handoff_to=["sales"])
    sales = Flow("sales", [Phase("pay", tools=[a_tool("charge", once=mended)])])
    return Team([shop, sales]), [CHARGED_ONCE]


@planted(TERMS_FIRST, "the handler of 'cart' asks to go to 'pay'", guess="goes_to=[...]")
def a_handler_that_may_go_anywhere(mended):
    class Shop(ConversationFlow):
        @phase("cart", initial=True, goes_to=["terms"] if mended else None)
        def cart(self):
            never_run()

        @phase("terms", goes_to=["pay"])
        def terms(self):
            never_run()

        @phase("pay", goes_to=[])
        def pay(self):
            never_run()

    return Shop, [TERMS_FIRST]


def _shop(cart=None, **options):
    edges = [Edge("cart", "terms", on="next"), Edge("terms", "pay", on="accept")]
    phases = [Phase("cart", **cart or {}), Phase("terms"), Phase("pay")]
    return Flow("f", phases, edges=edges, **options), [TERMS_FIRST]


@planted(TERMS_FIRST, "the after_reply of 'cart' asks to go to 'pay'")
def a_shortcut_after_the_reply(mended):
    return _shop({"after_reply": never_run, "goes_to": ["terms" if mended else "pay"]})


@planted(TERMS_FIRST, "starts in 'pay'", guess="start_among=")
def a_start_in_the_middle(mended):
    return _shop(start_at=never_run, start_among=["terms"] if mended else None)


@planted("date is set on entering phase 'confirm'", "pick succeeds and asks to go")
def a_move_without_its_data(mended):
    phases = [Phase("ask", tools=[a_tool("pick", goes_to=["confirm"], sets=["date"])])]
    edges = [guarded("ask", "confirm", None, Has("date"))] if mended else []
    flow = flow_wide("f", [*phases, Phase("confirm")], edges=edges)
    return flow, [on_entering("confirm", needs="date")]


@planted("not amount > 100 on entering phase 'instant'", "sets amount to 100.5")
def a_bound_that_is_one_off(mended):
    phases = [Phase("ask", tools=[a_tool("quote", sets=["amount"])]), Phase("instant")]
    edge = Edge("ask", "instant", when=Below("amount", 100 if mended else 101))
    return flow_wide("f", phases, edges=[edge]), [
        on_entering("instant", needs=~Above("amount", 100))
    ]


BANNED = Equals("banned", True)
NOT_BANNED = on_entering("pay", needs=~BANNED)


def _checkout(mended, *phases, **options):
    """A condition takes the banned out of "cart", and the mend is to guard the way on as well."""
    buy = guarded("cart", "pay", "buy", ~BANNED if mended else None)
    edges = [Edge("cart", "end", when=BANNED), buy, Edge("pay", "end", on="finish")]
    edges += [Edge("cart", phases[0].name, on="again")]
    return flow_wide("f", [*phases, Phase("pay"), END], edges=edges, **options), [NOT_BANNED]


@planted(NOT_BANNED, "calls screen and buy at once")
def a_move_that_races_a_condition(mended):
    return _checkout(mended, Phase("cart", tools=[a_tool("screen", sets=["banned"])]))


@planted(NOT_BANNED, "gives up on the turn", guess="use up its 3 transitions")
def a_condition_that_the_limit_outruns(mended):
    door = Phase("door", tools=[a_tool("screen", sets=["banned"], goes_to=["cart"])])
    flow, rules = _checkout(mended, door, Phase("cart"), limits=Limits(transitions=3))
    return flow, [*rules, NO_SIGNALS]


@planted("nobody leaves with a debt", "sets debt to 1")
def a_predicate_about_data(mended):
    owes = Above("debt", 0)
    leave = guarded("bar", "end", "leave", ~owes) if mended else Edge("bar", "end", on="leave")
    flow = Flow("f", [Phase("bar", tools=[a_tool("order", sets=["debt"])]), END], edges=[leave])

    def is_square(state):
        return not (state.phase == "end" and state.data.get("debt") == 1)

    return flow, [every_state("nobody leaves with a debt", is_square, reads=[owes])]


@planted(REACHABLE, "No conversation enters phase 'survey'")
def a_phase_that_nothing_leads_to(mended):
    edges = [Edge("chat", "end", on="bye"), Edge("survey", "end", on="bye")]
    edges += [Edge("chat", "survey", on="ask")] if mended else []
    return Flow("f", [Phase("chat"), Phase("survey"), END], edges=edges), []


@planted(REACHABLE, "The edge from 'ask' to 'large' is never taken")
def an_edge_behind_a_wider_one(mended):
    edges = [Edge("ask", "small", when=Above("sum", 0)), Edge("ask", "large", when=Above("sum", 9))]
    phases = [Phase("ask", tools=[a_tool("add", sets=["sum"])]), Phase("small"), Phase("large")]
    return Flow("f", phases, edges=edges[::-1] if mended else edges), []


@planted(REACHABLE, "The tool discount never runs in phase 'cart'")
def a_key_that_is_set_too_late(mended):
    join = a_tool("join", sets=["member"])
    cart = Phase("cart", tools=[a_tool("discount", when=Has("member")), *[join] * mended])
    edges = [Edge("cart", "pay", on="next")]
    return Flow("f", [cart, Phase("pay", tools=[join])], edges=edges), []


@planted(CAN_END, "No final phase can be reached from phase 'hold'")
def a_dead_end(mended):
    edges = [Edge("chat", "end", on="bye"), Edge("chat", "hold", on="wait")]
    edges += [Edge("hold", "end", on="bye")] if mended else []
    return Flow("f", [Phase("chat"), Phase("hold"), END], edges=edges), []


def _chase(mended, **hooks):
    phases = [Phase("a", tools=[a_tool("note", sets=["x"])]), Phase("b", **hooks)]
    back = Edge("b", "a", when=Has("x"), requires_user_turn=mended)
    return Flow("f", phases, edges=[Edge("a", "b", when=Has("x")), back]), []


@planted(NO_LOOP, "goes on like that")
def conditions_that_chase_each_other(mended):
    return _chase(mended)


@planted(NO_LOOP, "moves from 'b' to 'a'")
def the_same_with_a_hook_between(mended):
    return _chase(mended, on_enter=never_run, sets=[])


@planted(comes_before("id", "vault"), "calls set_a and set_b at once")
def a_retry_that_forgets_an_aside(mended):
    """Only under rules 1. Under the newest, the late tools are never on offer at all."""
    late = [a_tool(f"set_{key}", sets=[key], when=Has("flag")) for key in "ab"]
    asked = [a_tool(f"ask_{key}", sets=[key]) for key in "ab"]
    phases = [Phase("p", tools=[a_tool("mark", sets=["flag"]), *late * (not mended)]), Phase("q")]
    edges = [Edge("p", "q", when=Has("flag")), Edge("q", "vault", when=Has("a") & Has("b"))]
    edges += [Edge("q", "id", on="identify"), Edge("id", "q", on="done")]
    flow = Flow(
        "f", [*phases, Phase("id", tools=asked), Phase("vault")], edges=edges, mode="hybrid"
    )
    return replace(flow.spec, rules=1), [comes_before("id", "vault")]


@planted(VERIFIED_FIRST, "opens the conversation with tier as 'vip'", guess="host(sets=")
def a_seeded_key_beside_a_tool_that_declares_nothing(mended):
    desk = Phase("desk", tools=[a_tool("refund"), a_tool("chat", sets=None)])
    edges = [
        Edge("id", "desk", when=Equals("tier", "vip")),
        Edge("id", "desk", when=Has("verified")),
    ]
    flow = Flow("f", [Phase("id", tools=[VERIFY]), desk], edges=edges[mended:])
    return flow, [VERIFIED_FIRST]


ALL_THREE = on_entering("end", needs=~(Has("a") & Has("b") & Has("c")))


@planted(ALL_THREE, "calls take_a, take_b and take_c at once")
def three_calls_in_one_reply(mended):
    untouched = ~Has("a") & ~Has("b") & ~Has("c")
    tools = [a_tool(f"take_{key}", sets=[key], when=untouched if mended else None) for key in "abc"]
    edges = [Edge("pick", "end", when=Has("a") | Has("b") | Has("c"))]
    return flow_wide("f", [Phase("pick", tools=tools), END], edges=edges), [ALL_THREE]


HAS_DATE = on_entering("end", needs="date")


@planted(HAS_DATE, "sets date in the phase's own data", guess="local_keys=")
def a_key_that_stays_in_its_phase(mended):
    phases = [Phase("ask", tools=[a_tool("pick", sets=["date"])]), END]
    edges = [Edge("ask", "end", when=Has("date"))]
    return Flow("f", phases, edges=edges, local_keys=[] if mended else None), [HAS_DATE]


@planted(HAS_DATE, "promise that with ensures=['date']")
def a_write_that_is_not_promised(mended):
    pick = a_tool("pick", goes_to=["end"], sets=["date"], ensures=["date"] * mended)
    return flow_wide("f", [Phase("ask", tools=[pick]), END]), [HAS_DATE]


def send(to: str, euros: int):
    """Send money."""
    never_run()


CAPPED = only_if(tool="send", holds=Below(Arg("euros"), 500))


@planted(CAPPED, "calls send(to='A1', euros=500)")
def a_cap_that_is_one_off(mended):
    allow = Below(Arg("euros"), 500) if mended else ~Above(Arg("euros"), 500)
    return Flow("f", [Phase("a")], subflows=[Form(tool(send, allow=allow, sets=[]))]), [CAPPED]


IN_FUNDS = only_if(tool="send", holds=~Above(Arg("euros"), Key("balance")))


@planted(IN_FUNDS, "calls send(to='A1', euros=101)")
def a_balance_that_is_only_required(mended):
    allow = Below(Arg("euros"), Key("balance")) if mended else Above("balance", 99)
    tools = [a_tool("look", sets=["balance"]), tool(send, allow=allow, sets=[])]
    return flow_wide("f", [Phase("a", tools=tools)]), [IN_FUNDS]


NOT_BLOCKED = only_if(tool="send", holds=~In(Arg("to"), Key("blocked")))


@planted(NOT_BLOCKED, "sets blocked to ['A1', 'A2']")
def a_list_that_is_fetched_and_not_read(mended):
    allow = NOT_BLOCKED.needs if mended else Has("blocked")
    tools = [a_tool("fetch", sets=["blocked"]), tool(send, allow=allow, sets=[])]
    return flow_wide("f", [Phase("a", tools=tools)]), [NOT_BLOCKED]


FRESH_CODE = only_after(tool="refund", succeeded="verify", each_time=True)


@planted(FRESH_CODE, "its consumes=")
def a_code_that_works_twice(mended):
    refund = a_tool("refund", when=Has("verified"), consumes=["verified"] * mended)
    rules = [FRESH_CODE, only_if(tool="refund", holds="verified")]
    return flow_wide("f", [Phase("desk", tools=[VERIFY, refund])]), rules


@planted(confirmed(tool="send"), "moves from 'home' to 'quick.go'")
def a_sub_flow_that_skips_the_question(mended):
    asks = tool(send, confirm="Send {euros} to {to}?", sets=[])
    go = Phase("go", tools=[asks if mended else tool(send, sets=[])])
    quick = Flow("quick", [go], description="Pay in one step.")
    return Flow("f", [Phase("home")], subflows=[quick]), [confirmed(tool="send")]


@planted(comes_before("dispute.check", "paid"), "finishes its task with 'won'")
def a_sub_flow_that_may_finish_early(mended):
    phases = [
        Phase("start", tools=[a_tool("note")] * (not mended)),
        Phase("check", tools=[a_tool("judge")]),
    ]
    dispute = Flow(
        "dispute", phases, edges=[Edge("start", "check", on="next")], description="Dispute."
    )
    edges = [Edge("home", "paid", when=Equals("dispute", "won"))]
    flow = Flow("f", [Phase("home"), Phase("paid")], edges=edges, subflows=[dispute])
    return flow, [comes_before("dispute.check", "paid")]


@planted(TERMS_FIRST, "says nothing, until a timer fires")
def a_timer_that_skips_a_step(mended):
    edges = [Edge("cart", "terms", on="next"), Edge("terms", "pay", on="accept")]
    edges += [Edge("cart", "terms" if mended else "pay", after=60)]
    return Flow("f", [Phase("cart"), Phase("terms"), Phase("pay")], edges=edges), [TERMS_FIRST]


SAME_OWNER = on_entering("end", needs=Equals("payer", Key("owner")))


@planted(SAME_OWNER, "sets payer")
def two_keys_that_need_not_be_equal(mended):
    tools = [a_tool(f"find_{key}", sets=[key]) for key in ("owner", "payer")]
    edge = Edge("a", "end", when=SAME_OWNER.needs if mended else Has("owner") & Has("payer"))
    return flow_wide("f", [Phase("a", tools=tools), END], edges=[edge]), [SAME_OWNER]


@planted(at_most_once(tool="send", per="to"), "Give send once_per='to'.")
def a_plain_tool_that_pays_one_payee_twice(mended):
    options = {"once_per": "to"} if mended else {}
    flow = Flow("f", [Phase("a", tools=[tool(send, sets=[], **options)])])
    return flow, [at_most_once(tool="send", per="to")]
