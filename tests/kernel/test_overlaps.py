"""When things overlap or fail: queues, interruptions, retries and crashes."""

import pytest

from tests.kernel.chat import Chat, phase, put, tool
from turnstep.effects import (
    CallModel,
    Changes,
    CodeBlock,
    ModelReply,
    Opaque,
    Problem,
    RunTool,
    Text,
    ToolCall,
    TurnEnded,
    TurnFailed,
    Usage,
)
from turnstep.kernel import (
    ActionSpec,
    AssistantSaid,
    Done,
    Failed,
    Goto,
    Interrupt,
    Memory,
    Recovered,
    Retry,
    Summary,
    UserSaid,
    pending,
)
from turnstep.specs import call


def test_messages_during_a_turn_wait_and_are_answered_in_order():
    chat = Chat()
    chat.user("u1", id="1")
    assert chat.user("u2", id="2") + chat.send(AssistantSaid("Hold on.")) + chat.user("u3") == []
    assert chat.reply("r1") == ["Say r1", "TurnEnded", "CallModel"]
    assert chat.effect(TurnEnded) == TurnEnded(2, "1", "r1", "a", 1)
    assert chat.reply("r2") == ["Say r2", "TurnEnded", "TurnEnded", "CallModel"]
    assert chat.effects[3] == TurnEnded(3, "2", "r2", "a", 2)
    assert chat.view == ["U: u1", "A: r1", "U: u2", "A: r2 | Hold on.", "U: u3"]


def test_a_message_that_is_open_or_queued_is_not_taken_twice():
    chat = Chat()
    chat.user(id="1")
    chat.send(Goto("a"))
    chat.user(id="2")
    for id in "12":
        reason = f"duplicate: The message '{id}' is already being answered."
        assert chat.refused(UserSaid("Hi", id)) == reason
    assert chat.user() + chat.user() == []


def test_a_flow_may_reject_messages_during_a_turn_but_not_the_hosts_events():
    chat = Chat(on_overlap="reject")
    chat.user()
    assert chat.refused(UserSaid("Hello?")) == (
        "busy: A turn is still open. Send the message once it has ended."
    )
    assert chat.send(Goto("a")) == []


def test_a_flow_may_let_a_message_interrupt():
    chat = Chat(on_overlap="interrupt")
    chat.user("u1")
    late = Done(chat.task(CallModel).id, ModelReply.of("r1"))
    assert chat.user("u2") == ["Cancel CallModel", "TurnEnded interrupted", "CallModel"]
    assert chat.send(late) == ["Rejected stale"]
    assert chat.view == ["U: u1 | u2"]


def test_a_message_that_is_queued_behind_a_call_closes_its_approval():
    chat = Chat(phase("a", tools=[tool("pay", approval=True)]))
    chat.user()
    chat.user("Stop")
    assert chat.reply(call("pay"))[-2:] == ["TurnEnded interrupted", "CallModel pay"]


def test_what_is_queued_when_the_conversation_ends_is_told_so():
    chat = Chat(phase("bye", final=True))
    chat.user(id="m")
    chat.send(Goto("bye"))
    chat.reply("Bye")
    problem = Problem("invalid", "The conversation ended before this was taken up.")
    assert chat.effects[-3:-1] == (TurnFailed(2, "m", problem), TurnFailed(3, None, problem))


@pytest.mark.parametrize(
    ("heard", "kept"), [("The first", ["A: The first"]), (" ", []), (None, [])]
)
def test_an_interruption_cancels_the_model_and_records_what_was_heard(heard, kept):
    chat = Chat()
    chat.user("u1")
    assert chat.send(Interrupt(heard)) == ["Cancel CallModel", "TurnEnded interrupted"]
    assert chat.said == ["U: u1", *kept]
    assert chat.effect(TurnEnded).text == (heard or "").strip()


def test_an_interruption_while_a_tool_runs_keeps_its_result_and_its_move():
    chat = Chat(phase("a", tools=[tool("pay", "b")]), "b")
    chat.user("u1")
    chat.reply(Opaque("x", 1), "Paying now.", ToolCall("c", "pay"))
    assert chat.send(Interrupt("Pay")) == ["Amended Pay"]
    assert chat.tool(go="b", state=put(n=1)) == ["pay = ok", "Entered b", "TurnEnded interrupted"]
    assert chat.effect(TurnEnded).text == "Pay"
    chat.user("u2")
    assert chat.view == ["U: u1", "A: (opaque) | Pay | pay()", "U: pay = ok | u2"]
    assert chat.transcript[1].parts == (Text("Pay"), ToolCall("c", "pay"))


def test_an_amendment_leaves_the_results_after_the_reply_in_the_transcript():
    chat = Chat()
    chat.user("u1")
    chat.reply("Let me see.", call("nothing"))
    chat.fail("passing")
    chat.send(Interrupt("Let"))
    assert chat.said[:2] == ["U: u1", "A: Let | nothing()"]
    assert chat.transcript[2].results


def test_an_interruption_withdraws_approvals_and_cancels_rendering():
    chat = Chat(phase("a", tools=[tool("pay", approval=True)]))
    chat.user()
    chat.reply(call("pay"))
    assert chat.send(Interrupt())[::2] == ["Cancel AskApproval", "TurnEnded interrupted"]
    chat = Chat(phase("a", blocks=[CodeBlock("c", 5, "c")]))
    chat.user()
    assert chat.send(Interrupt()) == ["Cancel Render", "TurnEnded interrupted"]


def test_an_interrupted_goodbye_does_not_hang_up():
    chat = Chat("a", phase("bye", final=True, actions=[ActionSpec("hang_up", "turn_end")]))
    chat.user(transition_to="bye")
    chat.reply("One moment.", call("nothing"))
    chat.reply("Goodbye then.")
    assert chat.send(Interrupt("")) == ["Amended", "Cancel Say", "TurnEnded interrupted"]
    assert (chat.status, chat.effect(TurnEnded).text) == ("idle", "One moment.")
    assert chat.said[1] == "A: One moment. | nothing()"
    assert len(chat.said) == 3


def test_an_interruption_after_a_whole_reply_lets_the_turn_end_as_it_would():
    chat = Chat(phase("a", code=["after_reply"]))
    chat.turn()
    assert chat.send(Interrupt()) + chat.code() == ["TurnEnded"]


@pytest.mark.parametrize(
    ("heard", "tail"), [("r", ["U: u2", "A: r", "U: u3"]), ("", ["U: u2 | u3"])]
)
def test_a_reply_that_was_still_playing_is_cut_to_what_was_heard(heard, tail):
    chat = Chat()
    chat.turns(1, 2)
    assert chat.refused(Interrupt()) == "stale: There is nothing to interrupt."
    chat.send(Interrupt(heard))
    chat.user("u3")
    assert chat.view == ["U: u1", "A: r1", *tail]
    assert chat.said == ["U: u1", "A: r1", "U: u2", *([f"A: {heard}"] if heard else []), "U: u3"]


def test_there_is_nothing_to_amend_where_the_assistant_did_not_speak_last():
    chat = Chat()
    assert chat.send(Interrupt("x")) == ["Rejected stale"]
    chat.turn()
    chat.user()
    chat.send(Interrupt())
    assert chat.send(Interrupt("x")) == ["Rejected stale"]


@pytest.mark.parametrize(("keep", "cancelled"), [(0, ["Cancel Summarize"]), (2, [])])
def test_a_summary_cannot_bring_back_what_was_never_heard(keep, cancelled):
    chat = Chat(memories=[Memory(summary=Summary(4, keep))])
    chat.turns(1, 2)
    assert chat.send(Interrupt("r")) == ["Amended r", *cancelled]


def test_what_was_heard_never_overwrites_an_older_reply_in_another_memory():
    chat = Chat("a", phase("b", memory="side"))
    chat.turn("u1", "r1")
    chat.send(Goto("b"))
    chat.turn("u2", "secret")
    chat.send(Goto("a"))
    chat.send(Interrupt("sec"))
    chat.user("u3")
    assert chat.view == ["U: u1", "A: r1", "U: u3"]


def test_a_reply_that_two_memories_hold_is_amended_in_both():
    chat = Chat(phase("a", code=["after_reply"]), phase("b", memory="side"))
    chat.turn("u1", "r1 and more")
    chat.code(go="b")
    chat.send(Interrupt("r1"))
    assert [history.messages[-1].text for history in chat.state.histories.values()] == ["r1", "r1"]


def test_a_reply_can_be_amended_after_a_move_and_until_nothing_is_left_of_it():
    chat = Chat("a", phase("b", memory="side"))
    chat.send(AssistantSaid("Earlier."))
    chat.send(AssistantSaid("Hello there"))
    chat.send(Goto("b"))
    heard = [chat.send(Interrupt(text)) for text in ("Hello", "", "x")]
    assert heard == [["Amended Hello"], ["Amended"], ["Rejected stale"]]
    chat.user(transition_to="a")
    assert chat.view == ["U: (stand-in)", "A: Earlier.", "U: Hi"]


def test_an_unheard_reply_does_not_let_later_messages_into_a_memory_that_was_left():
    b = phase("b", memory="side", code=["handler"])
    c = phase("c", memory="side", final=True, code=["on_enter"])
    chat = Chat(phase("a", code=["after_reply"]), b, c)
    chat.turn("u1", "r1")
    chat.code(go="b")
    chat.code(go="c")
    chat.send(Interrupt(""))
    chat.code()
    chat.reply(call("nothing"))
    chat.fail("passing")
    chat.user("u2", transition_to="a")
    assert chat.view == ["U: u1 | u2"]


def test_a_failed_turn_keeps_its_message_for_a_retry():
    chat = Chat(phase("a", code=["after_reply"]))
    assert chat.refused(Retry()) == (
        "invalid: There is no failed turn to try again. Send a new message."
    )
    chat.user("u1", id="m")
    chat.fail("authentication")
    assert chat.effect(TurnFailed) == TurnFailed(2, "m", Problem("authentication", "Boom."))
    assert chat.send(Retry()) == ["CallModel"]
    assert chat.requests[0] == chat.requests[1]
    chat.reply("r1")
    chat.code()
    assert chat.effect(TurnEnded) == TurnEnded(4, "m", "r1", "a", 1)
    assert chat.send(Retry()) == ["Rejected invalid"]


def test_a_retry_after_the_reply_neither_asks_again_nor_runs_after_reply_again():
    log = ActionSpec("log", "turn_end")
    b = phase("b", code=["on_enter", "after_reply"], actions=[log])
    chat = Chat(phase("a", code=["after_reply"]), b)
    chat.turn()
    chat.code(go="b")
    assert chat.fail() == ["TurnFailed error"]
    assert chat.send(Retry()) + chat.code() == [
        "RunHandler b.on_enter",
        "Entered b",
        "RunAction b.log",
    ]


def test_a_model_that_runs_out_of_tokens_before_it_speaks_is_told_apart():
    chat = Chat()
    chat.user()
    chat.reply(Opaque("x", 1))
    chat.reply(call("t"), stop="cut_off")
    assert chat.effect(TurnFailed).problem == Problem(
        "empty", "The model ran out of tokens before it said anything. Allow it more."
    )


def test_usage_adds_up_over_a_turn():
    chat = Chat()
    chat.user()
    chat.reply(call("t"), usage=Usage(1, 2, 3, 4, 5))
    chat.reply("Hello", usage=Usage(10, 20, 30, 40, 50))
    assert chat.effect(TurnEnded).usage == chat.state.usage == Usage(11, 22, 33, 44, 55)


def test_an_answer_that_is_late_or_of_the_wrong_type_changes_nothing():
    chat = Chat()
    chat.user()
    id = chat.task(CallModel).id
    assert chat.refused(Done(id, Changes())) == (
        "invalid: Answer CallModel with ModelReply, not Changes."
    )
    chat.reply("Hello")
    for late in (Done(id, ModelReply.of("Again")), Failed(id, "Late.")):
        assert (
            chat.refused(late) == f"stale: Nothing waits for '{id}': it was answered or cancelled."
        )


def test_after_a_crash_only_what_is_safe_runs_again_and_with_the_same_key():
    tools = [tool("look", idempotent=True), tool("pay", once=True), tool("mail", approval=True)]
    chat = Chat(phase("a", tools=tools))
    assert chat.refused(Recovered()) == "stale: Nothing is pending, so there is nothing to recover."
    chat.user()
    assert chat.send(Recovered()) == ["CallModel look, pay, mail"]
    chat.reply(call("look"), call("pay"), call("mail"))
    look = chat.task(RunTool, "look")
    assert chat.send(Recovered()) == ["RunTool look()", "AskApproval mail()"]
    assert chat.effect(RunTool) == look
    chat.tool()
    assert chat.decide(False)[1] == (
        "pay ! Outcome unknown: The worker stopped while this was running. "
        "Do not assume that it worked, or that it failed."
    )
    assert "only once" in chat.reply(call("pay"))[0]


def test_a_tool_that_fails_on_its_second_try_may_have_acted_on_its_first():
    chat = Chat(phase("a", tools=[tool("pay", once=True, idempotent=True)]))
    chat.user()
    chat.reply(call("pay"))
    chat.send(Recovered())
    assert "Outcome unknown: No route." in chat.send(Failed(chat.task(RunTool).id, "No route."))[0]
    assert "only once" in chat.reply(call("pay"))[0]


def test_after_a_crash_an_action_runs_again_only_if_it_is_idempotent():
    chat = Chat(phase("a", actions=[ActionSpec("mail"), ActionSpec("log", idempotent=True)]))
    assert chat.send(Recovered()) == ["Mishap unknown", "RunAction a.log"]
    before = pending(chat.state)
    chat.send(Recovered())
    assert chat.effects[1:] == before


def test_to_have_heard_nothing_of_an_open_turn_leaves_the_reply_before_it():
    chat = Chat(phase("a", code=["handler"]))
    chat.code()
    chat.user("u1")
    chat.code()
    chat.reply("Your code is 4711.")
    chat.user("u2")
    chat.send(Interrupt(""))
    chat.code()
    assert chat.said == ["U: u1", "A: Your code is 4711.", "U: u2"]


@pytest.mark.parametrize("hooks", [(), ["after_reply"]], ids=["closed", "open"])
@pytest.mark.parametrize(
    ("rules", "heard", "first", "last"),
    [
        (2, "One moment. It is", "One moment.", ["A: It is"]),
        (2, "One  moment.It\nis", "One moment.", ["A: It is"]),
        (2, "It is", "One moment.", ["A: It is"]),
        (2, "One mo", "One mo", []),
        (1, "One moment.\n\nIt is", "One moment.", ["A: It is"]),
        (1, "It is", "One moment.", ["A: It is"]),
        (1, "One mo", "One moment.", []),
    ],
)
def test_what_was_heard_may_count_from_the_start_of_the_turn(hooks, rules, heard, first, last):
    chat = Chat(phase("a", tools=[tool("t")], code=hooks), rules=rules)
    chat.user("u1")
    chat.reply("One moment.", call("t"))
    chat.tool()
    chat.reply("It is in stock.")
    chat.send(Interrupt(heard))
    assert chat.said == ["U: u1", f"A: {first} | t()", "U: t = ok", *last]


@pytest.mark.parametrize("heard", ["One moment.\n\nIt", "One moment."])
def test_what_was_heard_of_an_unfinished_reply_may_count_from_there_too(heard):
    chat = Chat(phase("a", tools=[tool("t")]))
    chat.user("u1")
    chat.reply("One moment.", call("t"))
    chat.tool()
    chat.send(Interrupt(heard))
    assert chat.effect(TurnEnded).text == heard
