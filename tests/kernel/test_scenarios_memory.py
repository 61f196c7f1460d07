"""The hard cases of memory."""

import pytest

from tests.kernel.chat import Chat, phase, tool
from turnstep.effects import ModelReply, Summarize, TurnFailed
from turnstep.kernel import Done, Memory, Summary
from turnstep.specs import call

SUMMARISED = [Memory(summary=Summary(after=4, keep=2))]


@pytest.mark.parametrize("window", range(1, 9))
def test_a_call_and_its_result_stay_or_go_together(window):
    chat = Chat(
        phase("a", tools=[tool("look")]), memories=[Memory(window=window, keep_first=False)]
    )
    chat.user("u1")
    chat.reply(call("look"))
    chat.tool()
    assert chat.view == ["U: u1", "A: look()", "U: look = ok"]
    chat.reply("r1")
    chat.turn("u2", "r2")
    chat.user("u3")
    whole = ["U: u1", "A: look()", "U: look = ok", "A: r1", "U: u2", "A: r2", "U: u3"]
    assert chat.view == whole[0 if window >= 7 else 4 if window >= 3 else 6 :]


def test_the_kept_first_message_merges_with_its_neighbour_and_the_request_does_not_grow():
    chat = Chat(memories=[Memory(window=2)])
    chat.turn("u1")
    for n in range(2, 8):
        chat.turn(f"u{n}")
        assert chat.view == [f"U: u1 | u{n}"]


@pytest.mark.parametrize(
    "outcome",
    [
        lambda chat: chat.fail("passing"),
        lambda chat: chat.fail("timeout"),
        lambda chat: chat.summary(" "),
        lambda chat: chat.summary("Half a sum", stop="cut_off"),
        lambda chat: None,
    ],
    ids=["fails", "times out", "is empty", "is cut off", "hangs"],
)
def test_nothing_is_lost_and_no_turn_waits_when_the_summary(outcome):
    chat = Chat(memories=SUMMARISED)
    assert chat.turns(1, 2) == ["Say r2", "TurnEnded", "Summarize main 0..2"]
    outcome(chat)
    assert chat.user("u3") == ["CallModel"]
    assert chat.view == ["U: u1", "A: r1", "U: u2", "A: r2", "U: u3"]


def test_a_summary_three_turns_late_leaves_newer_messages_untouched():
    chat = Chat(memories=SUMMARISED)
    chat.turns(1, 2)
    assert chat.turns(3, 5) == ["Say r5", "TurnEnded"]
    chat.summary("S")
    chat.user("u6")
    assert chat.view[:2] == ["U: (summary) S | u2", "A: r2"]
    assert len(chat.view) == 9


def test_a_summary_after_a_reset_is_rejected():
    chat = Chat("a", phase("b", context="reset"), memories=SUMMARISED)
    chat.turns(1, 2)
    late = Done(chat.task(Summarize).id, ModelReply.of("S"))
    assert chat.user("u3", transition_to="b") == ["Entered b", "Cancel Summarize", "CallModel"]
    assert chat.send(late) == ["Rejected stale"]
    chat.reply("r3")
    chat.user("u4")
    assert chat.view == ["U: u3", "A: r3", "U: u4"]


def test_there_is_no_summary_when_the_kept_messages_alone_pass_the_trigger():
    chat = Chat(phase("a", tools=[tool("look")]), memories=SUMMARISED)
    chat.user("u1")
    for _ in range(3):
        chat.reply(call("look"))
        chat.tool()
    assert chat.reply("r1") == ["Say r1", "TurnEnded"]
    assert chat.turn("u2", "r2")[-1] == "Summarize main 0..8"


def test_a_model_that_says_nothing_gets_one_more_try():
    chat = Chat()
    chat.user("u1")
    chat.reply()
    chat.reply()
    assert "nothing, twice" in chat.effect(TurnFailed).problem.message
    chat.user("u2")
    chat.reply()
    chat.reply("r2")
    chat.reads("""
        user: u1
            CallModel
        model: (nothing)
            CallModel
        model: (nothing)
            TurnFailed empty
        user: u2
            CallModel
        model: (nothing)
            CallModel
        model: r2
            Say r2
            TurnEnded
    """)
    assert chat.view == ["U: u1 | u2"]


def test_the_name_is_still_in_the_request_after_fifty_turns():
    chat = Chat(memories=[Memory(window=6)])
    chat.turn("My name is Alice")
    chat.turns(2, 50)
    chat.user("What is my name?")
    assert chat.view == [
        "U: My name is Alice | u49",
        "A: r49",
        "U: u50",
        "A: r50",
        "U: What is my name?",
    ]
