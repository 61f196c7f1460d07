"""Each limit takes what is at it and refuses what is past it, and so does each check of input."""

import datetime

import pytest

from tests.kernel.chat import Chat, block, flow, phase, put, tool
from turnstep.effects import (
    Activate,
    AskApproval,
    CallModel,
    Changes,
    Decision,
    Fill,
    ModelReply,
    Opaque,
    Patch,
    Rejected,
    RunHandler,
    RunTool,
    ToolCall,
    ToolOutput,
    TurnFailed,
)
from turnstep.kernel import (
    AssistantSaid,
    Done,
    Edge,
    Failed,
    Goto,
    Interrupt,
    Limits,
    Retry,
    Signal,
    Start,
    UserSaid,
    initial_state,
    step,
)
from turnstep.specs import call


def nested(depth):
    value = 0
    for level in range(depth - 1):
        value = [value] if level % 2 else {"k": value}
    return value


def started_with(data, **limits):
    """The first effect of a start. Data that is not JSON cannot be audited."""
    return step(initial_state(flow(limits=Limits(**limits))), Start(data=data))[1][0]


def test_the_defaults_are_those_that_the_manual_states():
    mb = 1 << 20
    assert Limits() == Limits(mb, mb, 16 * mb, 4 * mb, 100, 32, 64, 10, 16, 5, 8)


@pytest.mark.parametrize(
    ("fits", "over"), [("x" * 8, "x" * 9), ("😀😀", "😀😀é"), ("é" * 4, "é" * 4 + "x")]
)
def test_a_message_is_limited_in_bytes(fits, over):
    reason = (
        "limit: The message is over the limit of 8 bytes. Send less, or raise Limits.message_bytes."
    )
    chat = Chat(limits=Limits(message_bytes=8), start=None)
    assert chat.refused(Start(text=over)) == reason
    chat.send(Start(prompt_only=True))
    for event in (UserSaid(over), AssistantSaid(over), UserSaid("Hi", answered_with=over)):
        assert chat.refused(event) == reason
    assert chat.user(fits)[-1] == "TurnEnded"


@pytest.mark.parametrize("busy", [False, True])
@pytest.mark.parametrize(
    ("event", "reason"),
    [
        (UserSaid(" \n"), "invalid: The message is blank. Send some text."),
        (AssistantSaid(""), "invalid: The message is blank. Send some text."),
        (UserSaid("\ud83d"), "invalid: The text holds a lone surrogate. Send valid Unicode."),
        (UserSaid("Hi", ""), "invalid: Give a message id of 1 to 256 characters."),
        (UserSaid("Hi", "x" * 257), "invalid: Give a message id of 1 to 256 characters."),
        (Goto("paymnt"), "unknown_phase: Unknown phase 'paymnt'. Did you mean 'payment'?"),
        (UserSaid("Hi", None, "zz"), "unknown_phase: Unknown phase 'zz'. The phases are: payment."),
    ],
)
def test_bad_input_is_refused_with_its_cause(event, reason, busy):
    chat = Chat("payment")
    if busy:
        chat.user("NUL \0 and 😀 are fine", id="x" * 256)
    assert chat.refused(event) == reason


def test_a_start_is_checked_like_any_input():
    chat = Chat(start=None)
    assert chat.send(Start("zz")) + chat.send(Start(text=" ")) == [
        "Rejected unknown_phase",
        "Rejected invalid",
    ]


def test_a_refusal_does_not_repeat_a_huge_name():
    chat, huge = Chat(), "z" * 10_000
    for event in (Goto(huge), Signal(huge), Done(huge)):
        assert "z" * 100 + "'" in chat.refused(event)
        assert "z" * 101 not in chat.refused(event)


def test_the_queue_is_limited():
    chat = Chat(limits=Limits(queued_messages=2))
    chat.user()
    assert chat.user() + chat.user() == []
    assert chat.refused(Goto("a")) == (
        "limit: 2 messages are waiting already. Wait for a reply, or raise Limits.queued_messages."
    )


def test_calls_in_one_reply_are_limited():
    chat = Chat(phase("a", tools=[tool("t")]), limits=Limits(calls_per_reply=2))
    chat.user()
    assert chat.reply(*[call("t")] * 3) == ["TurnFailed limit"]
    assert "Limits.calls_per_reply" in chat.effect(TurnFailed).problem.message
    chat.send(Retry())
    assert chat.reply(*[call("t")] * 2) == ["RunTool t()"] * 2


def test_a_retry_gets_a_fresh_allowance_of_model_calls():
    chat = Chat(limits=Limits(model_calls=1))
    chat.user()
    assert chat.reply(call("t"))[-1] == "TurnFailed limit"
    assert chat.send(Retry()) == ["CallModel"]


def test_a_tools_arguments_and_result_are_limited():
    limits = Limits(message_bytes=20, tool_result_bytes=4, nesting=2)
    chat = Chat(phase("a", tools=[tool("t")]), limits=limits)
    chat.user()
    chat.reply(call("t", n="x" * 13), call("t", n=[[1]]), call("t", n=[1]), ToolCall("", "t"))
    chat.tool(content="1234")
    assert chat.tool(content="12345", state=put(ran=True))[1:-1] == [
        "t ! The arguments are over the limit of 20 bytes. Send less.",
        "t ! The arguments are not a valid JSON object. Call the tool again with one.",
        "t = 1234",
        "t ! The tool ran, but its result is over the limit of 4 bytes. "
        "Return less, or raise Limits.tool_result_bytes.",
    ]
    assert chat.state.data == {"ran": True}


def test_what_was_heard_is_limited_like_a_reply():
    chat = Chat(limits=Limits(reply_bytes=4))
    chat.turn()
    assert chat.send(Interrupt("12345")) == ["Rejected stale"]
    chat.user()
    assert chat.refused(Interrupt("12345")) == "limit: More was heard than a reply may hold."


def test_nesting_is_limited():
    assert not isinstance(started_with({"v": nested(100)}), Rejected)
    assert started_with({"v": nested(101)}) == Rejected(
        "invalid",
        "The value of 'v' is nested more than 100 deep. Flatten it, or raise Limits.nesting.",
    )


def test_a_value_that_holds_itself_is_refused():
    loop = []
    loop += [loop] * 10
    assert "nested more than" in started_with({"v": loop}).reason


NOT_JSON = [float("nan"), float("inf"), (1,), {1}, {1: 2}, b"x", datetime.date(2027, 3, 5)]


@pytest.mark.parametrize("value", NOT_JSON, ids=repr)
def test_data_that_is_not_json_is_refused_by_its_key(value):
    assert started_with({"ok": [1.5, None], "v": [{"in": value}, [0]]}).reason == (
        f"The value of 'v' holds a {type(value).__name__} that is not JSON. Use strings, "
        "finite numbers, booleans, None, lists, and dicts with string keys."
    )


def test_keys_and_text_must_be_storable_too():
    assert started_with({1: 2}).reason == "The key 1 is not a string. Use strings as keys."
    assert "lone surrogate" in started_with({"v": "\ud800"}).reason


@pytest.mark.parametrize("value", [float("nan"), (1, 2), nested(5000), "\ud800"], ids=range(4))
def test_an_answer_that_a_journal_would_change_is_never_accepted(value):
    tools = [tool("t"), tool("pay", approval=True)]
    chat = Chat(phase("a", tools=tools, code=["handler"]), greet=True)
    answers = [(chat.state, Done(chat.task(RunHandler).id, Changes(Patch({"v": value}))))]
    chat.code()
    thought = ModelReply.of("Hello", Opaque("x", value))
    answers += [(chat.state, Done(chat.task(CallModel).id, thought))]
    chat.reply(call("t"), call("pay"))
    answers += [
        (chat.state, Done(chat.task(RunTool).id, ToolOutput(local=put(v=value)))),
        (chat.state, Done(chat.task(RunTool).id, ToolOutput(go="a", arrival=put(v=value)))),
        (chat.state, Done(chat.task(AskApproval).id, Decision(True, {"v": value}))),
    ]
    for state, answer in answers:
        assert [type(effect) for effect in step(state, answer)[1]] == [Rejected]


def test_a_lone_surrogate_is_refused_wherever_it_is():
    chat, half = Chat(), "\ud83d"
    chat.user()
    id = chat.task(CallModel).id
    events = [
        Done(id, ModelReply.of(half)),
        Failed(id, half),
        Interrupt(half),
        UserSaid("Hi", half),
    ]
    for event in events:
        assert chat.refused(event).startswith("invalid: The text holds a lone surrogate.")


def test_what_code_or_an_approver_writes_is_limited_in_depth():
    a = phase("a", tools=[tool("pay", approval=True)], code=["handler"])
    chat = Chat(a, limits=Limits(nesting=3, state_bytes=40), greet=True)
    assert chat.code(state=put(v=nested(4))) == ["TurnFailed invalid"]
    assert "nested more than 3 deep" in chat.effect(TurnFailed).problem.message
    chat.send(Retry())
    chat.code()
    chat.reply(call("pay"))
    for value, limit in ((nested(4), "nesting"), ("x" * 40, "state_bytes")):
        refusal = chat.refused(Done(chat.task(AskApproval).id, Decision(True, {"v": value})))
        assert refusal.startswith("invalid: ")
        assert refusal.endswith(f"raise Limits.{limit}.")


def test_the_flows_data_is_limited():
    assert not isinstance(started_with({"v": "x" * 7}, state_bytes=20), Rejected)
    assert started_with({"v": "x" * 8}, state_bytes=20) == Rejected(
        "limit",
        "The conversation's data would take 21 bytes, and the limit is 20. "
        "Keep less in it, or raise Limits.state_bytes.",
    )


@pytest.mark.parametrize(
    "write",
    [
        lambda chat: chat.code(state=put(v="x" * 30)),
        lambda chat: chat.code(local=put(v="x" * 30)),
        lambda chat: chat.code(Fill("slot", "x" * 30)),
        lambda chat: chat.code(Activate(block("x" * 30))),
    ],
)
def test_all_that_code_keeps_counts_against_that_limit(write):
    start = Start(data={"seed": "x" * 30})
    chat = Chat(phase("a", code=["handler"]), limits=Limits(state_bytes=80), start=start)
    assert write(chat) == ["TurnFailed invalid"]
    assert "Limits.state_bytes" in chat.effect(TurnFailed).problem.message


@pytest.mark.parametrize("data", [{"v": nested(4)}, {"v": "x" * 50}])
def test_a_signals_data_is_checked_before_it_is_queued(data):
    chat = Chat(edges=[Edge("a", "a", "go")], limits=Limits(nesting=3, state_bytes=40))
    chat.user()
    assert "raise Limits." in chat.refused(Signal("go", data))


def test_a_signal_cannot_push_the_data_past_its_limit():
    start = Start(data={"seed": "x" * 20})
    chat = Chat(edges=[Edge("a", "a", "go")], limits=Limits(state_bytes=40), start=start)
    assert chat.send(Signal("go", {"v": "x" * 20})) == ["Rejected limit"]
