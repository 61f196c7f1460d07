"""The rules on a call: `allow`, `once_per`, guards, and several calls in one reply."""

import pytest

from tests.kernel.chat import Chat, flow, phase, put, tool
from turnstep.effects import Mishap, Patch, RunTool, TurnFailed
from turnstep.kernel import (
    Arg,
    Below,
    Edge,
    Has,
    In,
    Key,
    Limits,
    Member,
    Recovered,
    Start,
    Upgraded,
    wording,
)
from turnstep.specs import call

OWN = In(Arg("id"), Key("orders")) & Below(Arg("cents"), 500)
REFUND = tool("refund", takes=["id", "cents"], allow=OWN, once_per=("id",), guard=True)
SERIAL = [Member(parallel_calls=False)]


def asking(*tools, more=(), data=None, **options):
    chat = Chat(phase("a", tools=tools), *more, start=Start(data=data or {}), **options)
    chat.user()
    chat.log.clear()
    return chat


def test_a_call_is_checked_then_allowed_then_guarded_and_all_see_the_same_arguments():
    chat = asking(REFUND, data={"orders": ["A1"]})
    chat.reply(call("refund", id="A1"))
    chat.checked(cents=100)
    chat.guard()
    chat.reads("""
        model: refund({"id":"A1"})
            CheckArguments refund({"id": "A1"})
        arguments fit
            RunGuard refund({"id": "A1", "cents": 100})
        guard returns
            RunTool refund({"id": "A1", "cents": 100})
    """)


@pytest.mark.parametrize(
    ("data", "arguments"),
    [
        ({"orders": ["A1"]}, {"id": "B2", "cents": 1}),
        ({"orders": ["A1"]}, {"id": "A1", "cents": 500}),
        ({"orders": ["A1"]}, {"id": ["A1", "B2"], "cents": 1}),
        ({"orders": ["A1"]}, {"id": "A1"}),
        ({}, {"id": "A1", "cents": 1}),
    ],
)
def test_a_call_that_allow_does_not_cover_is_refused_and_the_turn_goes_on(data, arguments):
    chat = asking(REFUND, data=data)
    chat.reply(call("refund", **arguments))
    assert chat.checked() == [
        "refund ! Not allowed, so it did not run. It needs this to be true: "
        "(the argument id is in the stored orders and the argument cents < 500).",
        "CallModel refund",
    ]


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("declined", "Boom."),
        ("error", "It did not run, because a check on it failed. Boom."),
        ("timeout", "It did not run, because a check on it failed. Boom."),
    ],
)
def test_any_failure_of_a_guard_refuses_the_call(kind, words):
    chat = asking(tool("t", guard=True))
    chat.reply(call("t"))
    chat.checked()
    assert chat.fail(kind) == [f"t ! {words}", "CallModel t"]


def test_after_an_approval_everything_is_checked_again():
    pay = tool("pay", takes=["n"], approval=True, allow=Below(Arg("n"), 50), guard=True)
    chat = asking(pay)
    chat.reply(call("pay", n=5))
    chat.checked()
    chat.guard()
    assert chat.decide(True, arguments={"n": 90}) == ['CheckArguments pay({"n": 90})']
    assert chat.checked()[0].startswith("pay ! Not allowed")


# once_per

ONCE = tool("t", takes=["id"], once_per=("id",), decimals=("id",))


def runs(chat, id):
    chat.reply(call("t", id=id))
    return chat.checked()[0].startswith("RunTool")


@pytest.mark.parametrize(
    ("first", "second", "is_new"),
    [
        ("A1", "A1", False),
        ("A1", "A2", True),
        (5, 5.0, False),
        ("5.00", "5", False),
        (1, True, True),
        (["A", "B"], ["B", "A"], False),
        (["A", "B"], "A", False),
        (["A", "B"], ["C"], True),
        ({"a": 1, "b": 2}, {"b": 2.0, "a": 1}, False),
        ({"euros": "1.0"}, {"euros": "1.00"}, False),
        ("2030-01-01T10:00:00Z", "2030-01-01T11:00:00+01:00", False),
        ("2030-01-01T10:00:00Z", "2030-01-01T10:00:00+01:00", True),
        ("0001-01-01T00:00:00+01:00", "0001-01-01T00:00:00+01:00", False),
        ("10:00:00Z", "11:00:00+01:00", False),
        ("x" * 5000, "x" * 5000, False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_value_is_used_once_however_it_is_spelt(first, second, is_new):
    chat = asking(ONCE)
    assert runs(chat, first)
    chat.tool()
    assert runs(chat, second) == is_new
    assert all(len(claim) < 300 for claim in chat.state.spent)


@pytest.mark.parametrize(
    ("kind", "is_free"), [("declined", True), ("error", True), ("timeout", False)]
)
def test_a_value_is_free_again_only_if_its_call_is_known_not_to_have_acted(kind, is_free):
    chat = asking(ONCE)
    runs(chat, "A1")
    chat.fail(kind)
    assert runs(chat, "A1") == is_free


def test_a_value_stays_used_through_a_crash_and_a_deploy():
    chat = asking(ONCE)
    runs(chat, "A1")
    chat.send(Recovered())
    chat.reply("I cannot tell.")
    chat.send(Upgraded(flow(phase("b", tools=[ONCE]), renamed={"a": "b"})))
    chat.user()
    assert not runs(chat, "A1")


def test_two_calls_of_one_reply_cannot_share_a_value():
    chat = asking(ONCE)
    chat.reply(call("t", id="A1"), call("t", id="A1"))
    assert (chat.checked(), chat.checked()) == (['RunTool t({"id": "A1"})'], [])
    assert chat.tool()[1] == "t ! t may run only once for each id, and already has."


# Several calls in one reply

COMMIT = tool("commit", when=Has("ok"))


def test_a_call_is_judged_on_what_the_calls_before_it_leave():
    chat = asking(COMMIT, data={"ok": True})
    chat.reply(call("commit"), call("commit"))
    chat.tool(content="refunded", state=Patch(unset=("ok",)))
    chat.reads("""
        model: commit() | commit()
            RunTool commit()
        commit returns refunded
            commit = refunded
            commit ! The tool 'commit' is not on offer now. There are none.
            CallModel
    """)


def test_under_rules_1_both_were_judged_on_the_same_data():
    chat = asking(COMMIT, data={"ok": True}, rules=1)
    assert chat.reply(call("commit"), call("commit")) == ["RunTool commit()"] * 2


@pytest.mark.parametrize(
    ("first", "second", "waits"),
    [
        (tool("x", sets=("other",)), COMMIT, False),
        (tool("x", sets=("ok",)), COMMIT, True),
        (tool("x"), COMMIT, True),
        (tool("x", sets=(), consumes=("ok",)), COMMIT, True),
        (tool("x"), tool("commit"), False),
        (tool("x", sets=()), tool("commit", guard=True), True),
        (tool("x", sets=("ok",)), tool("commit", confirm="Is it {ok}?"), True),
    ],
)
def test_a_call_waits_only_for_those_that_may_write_what_it_reads(first, second, waits):
    chat = asking(first, second, data={"ok": True})
    assert len(chat.reply(call("x"), call("commit"))) == (1 if waits else 2)


def test_a_call_may_rely_on_an_earlier_one_of_its_reply():
    chat = asking(tool("sign_in"), REFUND)
    chat.reply(call("sign_in"), call("refund", id="A1", cents=1))
    chat.tool(state=put(orders=["A1"]))
    assert chat.checked()[0].startswith("RunGuard")


def test_what_a_call_consumes_is_gone_even_if_its_outcome_is_unknown():
    chat = asking(tool("commit", when=Has("ok"), consumes=("ok",)), data={"ok": True})
    chat.reply(call("commit"), call("commit"))
    assert "not on offer" in chat.fail("timeout")[1]


def test_a_call_that_breaks_its_promise_writes_nothing_and_does_not_move():
    chat = asking(tool("sign_in", "b", ensures=("user",)), more=["b"])
    chat.reply(call("sign_in"))
    chat.tool(state=put(tries=1), go="b")
    assert "left 'user' unset" in chat.effect(Mishap).problem.message
    assert (chat.state.data, chat.state.phase) == ({}, "a")


def test_local_keys_bound_what_code_may_write_to_a_phases_own_data():
    chat = asking(tool("t"), local_keys=("draft",))
    chat.reply(call("t"))
    chat.tool(local=put(user="Eve"))
    assert "local_keys= does not list" in chat.effect(Mishap).problem.message
    assert chat.state.locals == {}


def test_serial_calls_stop_once_one_has_moved_the_conversation():
    chat = asking(tool("x"), tool("y", "b"), tool("z"), more=["b"], members=SERIAL)
    chat.reply(call("x"), call("y"), call("z"))
    chat.tool()
    chat.tool(go="b")
    chat.reads(f"""
        model: x() | y() | z()
            RunTool x()
        x returns ok
            RunTool y()
        y returns ok, go b
            x = ok
            y = ok
            z ! {wording.AFTER_MOVE}
            Entered b
            CallModel
    """)


def test_a_serial_call_does_not_overtake_a_question():
    chat = asking(tool("pay", confirm="Pay?"), tool("ship"), members=SERIAL)
    chat.reply(call("pay"), call("ship"))
    assert chat.checked()[1:] == [f"ship ! {wording.AFTER_QUESTION}", "Say Pay? (awaited)"]


@pytest.mark.parametrize(
    ("rules", "words"),
    [(1, "Look for a loop in the flow"), (2, "made 3 tool calls in one reply, and the limit is 2")],
)
def test_too_many_calls_in_a_reply_are_reported_as_that(rules, words):
    chat = asking(tool("t"), limits=Limits(calls_per_reply=2), rules=rules)
    chat.reply(*[call("t")] * 3)
    assert words in chat.effect(TurnFailed).problem.message


# Tools that edges name

PAID = [Edge("a", "done", on="pay", requires_user_turn=True)]


def test_a_tool_is_withheld_while_its_edge_waits_for_the_user():
    chat = Chat(phase("a", tools=[tool("pay")]), "done", edges=PAID, greet=True)
    chat.reply(call("pay"))
    chat.reply("Shall I pay?")
    chat.user("Yes")
    chat.reads("""
        model: pay()
            pay ! The tool 'pay' is not on offer now. There are none. Ask the user first.
            CallModel
        model: Shall I pay?
            Say Shall I pay?
            TurnEnded
        user: Yes
            CallModel pay
    """)


def test_under_rules_1_it_ran_and_only_did_not_move():
    chat = Chat(phase("a", tools=[tool("pay")]), "done", edges=PAID, greet=True, rules=1)
    chat.reply(call("pay"))
    assert chat.effect(RunTool).name == "pay"
