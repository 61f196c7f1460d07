"""The hard cases of tools and transitions, as transcripts: an event, then its effects."""

import pytest

from tests.kernel.chat import Chat, phase, put, tool
from turnstep.effects import (
    AskApproval,
    Decision,
    RunTool,
    TemplateBlock,
    ToolCall,
    TurnEnded,
    TurnFailed,
)
from turnstep.kernel import ActionSpec, Done, Edge, Member
from turnstep.specs import call


def test_a_reply_with_text_and_calls_is_one_message_and_its_text_reaches_the_user():
    chat = Chat(phase("a", tools=[tool("look")]))
    chat.user("Any rooms?")
    chat.reply("Let me see.", call("look", day="Fri"))
    chat.tool("look", "two")
    chat.reply("There are two.")
    chat.reads("""
        user: Any rooms?
            CallModel look
        model: Let me see. | look({"day":"Fri"})
            Say Let me see.
            RunTool look({"day": "Fri"})
        look returns two
            look = two
            CallModel look
        model: There are two.
            Say There are two.
            TurnEnded
    """)
    assert chat.view == ["U: Any rooms?", 'A: Let me see. | look({"day":"Fri"})', "U: look = two"]
    assert chat.effect(TurnEnded).text == "Let me see.\n\nThere are two."


def test_of_two_transition_tools_the_first_wins_and_hooks_fire_once():
    chat = Chat(
        phase("a", code=["on_exit"]),
        phase("b", code=["on_enter"]),
        phase("c", code=["on_enter"]),
        edges=[Edge("a", "c", on="to_c"), Edge("a", "b", on="to_b")],
    )
    chat.user()
    chat.reply(call("to_b"), call("to_c"))
    chat.code()
    chat.code()
    chat.reads("""
        user: Hi
            CallModel to_c, to_b
        model: to_b() | to_c()
            to_b = Moved to b.
            to_c ! The conversation did not move: an earlier call has already moved it to b.
            RunHandler a.on_exit
        on_exit returns
            RunHandler b.on_enter
        on_enter returns
            Entered b
            CallModel
    """)


def test_a_transition_waits_for_a_slow_call_beside_it():
    chat = Chat(phase("a", tools=[tool("next", "b"), tool("slow")]), "b")
    chat.user()
    chat.reply(call("slow"), call("next"))
    chat.tool("next", go="b")
    chat.tool("slow", "at last")
    chat.reads("""
        user: Hi
            CallModel next, slow
        model: slow() | next()
            RunTool slow()
            RunTool next()
        next returns ok, go b
        slow returns at last
            slow = at last
            next = ok
            Entered b
            CallModel
    """)
    assert chat.view[-1] == "U: slow = at last | next = ok"


@pytest.mark.parametrize("arguments", ['{"date": "Fri', "[]", "null", '{"n": NaN}', "[" * 9000])
def test_arguments_that_are_no_object_give_an_error_and_later_requests_stay_valid(arguments):
    chat = Chat(phase("a", tools=[tool("book")]))
    chat.user()
    assert chat.reply(ToolCall("c", "book", arguments)) == [
        "book ! The arguments are not a valid JSON object. Call the tool again with one.",
        "CallModel book",
    ]
    assert chat.request.messages[1].calls == (ToolCall("c", "book", "{}"),)
    assert chat.transcript[1].calls == (ToolCall("c", "book", arguments),)


@pytest.mark.parametrize("arguments", ["", " \n", "{}"])
def test_empty_arguments_count_as_an_empty_object(arguments):
    chat = Chat(phase("a", tools=[tool("book")]))
    chat.user()
    assert chat.reply(ToolCall("c", "book", arguments)) == ["RunTool book()"]
    chat.tool()
    assert chat.request.messages[1].calls == (ToolCall("c", "book", "{}"),)


def test_a_tool_of_the_previous_phase_does_not_run():
    chat = Chat(phase("a", tools=[tool("old")]), phase("b", tools=[tool("one"), tool("two")]))
    chat.user(transition_to="b")
    assert chat.reply(call("old")) == [
        "old ! The tool 'old' is not on offer now. The tools on offer are: one, two.",
        "CallModel one, two",
    ]


@pytest.mark.parametrize("ids", [("x", "x"), ("", ""), ("a b", "c" * 41), ("call_3_1", "")])
def test_calls_that_share_an_id_or_have_none_each_get_their_own(ids):
    chat = Chat(phase("a", tools=[tool("look")]))
    chat.user()
    chat.reply(*(ToolCall(id, "look", f'{{"n": {n}}}') for n, id in enumerate(ids)))
    chat.tool("look", "first")
    chat.tool("look", "second")
    calls, results = chat.request.messages[1].calls, chat.request.messages[2].results
    assert calls[0].id != calls[1].id
    assert max(len(c.id) for c in calls) <= 40
    assert [(r.call_id, r.content) for r in results] == [
        (calls[0].id, "first"),
        (calls[1].id, "second"),
    ]


def test_requires_user_turn_stops_a_model_that_never_waits():
    edges = [Edge(a, b, on="next", requires_user_turn=True) for a, b in ("ab", "bc")]
    chat = Chat("a", "b", "c", edges=edges)
    chat.user()
    chat.reply(call("next"))
    chat.reply(call("next"))
    chat.reply("Which day?")
    chat.user("Friday")
    chat.reads("""
        user: Hi
            CallModel next
        model: next()
            next = Moved to b.
            Entered b
            CallModel
        model: next()
            next ! The tool 'next' is not on offer now. There are none. Ask the user first.
            CallModel
        model: Which day?
            Say Which day?
            TurnEnded
        user: Friday
            CallModel next
    """)


def test_without_it_the_limit_stops_that_model_and_the_next_turn_works():
    chat = Chat("a", "b", edges=[Edge("a", "b", on="next"), Edge("b", "a", on="next")])
    chat.user()
    for _ in range(9):
        assert chat.reply(call("next"))[-1] == "CallModel next"
    assert chat.reply(call("next"))[-1] == "TurnFailed limit"
    assert chat.effect(TurnFailed).problem.message == (
        "The turn reached its limit of 10 model calls. "
        "Look for a loop in the flow, or raise Limits.model_calls."
    )
    assert chat.turn() == ["Say Hello", "TurnEnded"]


def test_the_limit_ends_handoffs_that_go_on_for_ever():
    chat = Chat(
        phase("x.a", member="x"),
        phase("y.a", member="y"),
        members=[Member(n, entry=f"{n}.a", handoff_to=(to,)) for n, to in ("xy", "yx")],
    )
    chat.user()
    for to in "yxyxy":
        assert chat.reply(call(f"handoff_to_{to}"))[1] == f"Entered {to}.a"
    assert chat.reply(call("handoff_to_x")) == [
        "handoff_to_x ! The conversation did not move: "
        "there have been too many moves in this turn.",
        "TurnFailed limit",
    ]
    assert "5 handoffs" in chat.effect(TurnFailed).problem.message
    assert "Limits.handoffs" in chat.effect(TurnFailed).problem.message
    chat.user()
    assert chat.reply(call("handoff_to_x"))[1] == "Entered x.a"


def test_a_hang_up_action_runs_after_the_goodbye_is_delivered():
    bye = phase("bye", final=True, actions=[ActionSpec("hang_up", "turn_end")])
    chat = Chat("a", bye, edges=[Edge("a", "bye", on="finish")])
    chat.user("That's all")
    chat.reply(call("finish"))
    chat.reply("Goodbye!")
    chat.delivered()
    chat.code()
    chat.user("Wait")
    chat.reads("""
        user: That's all
            CallModel finish
        model: finish()
            finish = Moved to bye.
            Entered bye
            CallModel
        model: Goodbye!
            Say Goodbye! (awaited)
        delivered
            RunAction bye.hang_up
        action returns
            TurnEnded
            Ended bye
        user: Wait
            Rejected ended
    """)


def test_each_back_returns_one_level_of_digression_with_its_data():
    def noting(name, **options):
        return phase(name, tools=[tool("note")], blocks=[TemplateBlock("t", 5, "{n}")], **options)

    chat = Chat(noting("a"), noting("help", anywhere=True), noting("fees", anywhere=True))
    chat.user()
    for n, onward in enumerate(("to_help", "to_fees")):
        chat.reply(call("note"), call(onward))
        chat.tool("note", local=put(n=n))
    assert chat.reply(call("go_back"))[1:] == ["Entered help", "CallModel note, to_fees, go_back"]
    assert chat.request.system == "1"
    assert chat.reply(call("go_back"))[1:] == ["Entered a", "CallModel note, to_help, to_fees"]
    assert chat.request.system == "0"
    assert chat.state.returns == ()


def test_a_message_instead_of_a_decision_closes_the_call_and_is_answered():
    chat = Chat(phase("a", tools=[tool("pay", approval=True)]))
    chat.user("Pay it")
    chat.reply(call("pay"))
    approval = chat.task(AskApproval)
    chat.user("No, wait")
    chat.send(Done(approval.id, Decision(True)), "pay is approved, too late")
    chat.reads("""
        user: Pay it
            CallModel pay
        model: pay()
            AskApproval pay()
            TurnParked
        user: No, wait
            Cancel AskApproval
            pay ! Not approved, so it did not run. The conversation moved on before a decision.
            TurnEnded interrupted
            CallModel pay
        pay is approved, too late
            Rejected stale
    """)
    assert chat.view[-1].endswith("before a decision. | No, wait")


@pytest.mark.parametrize("first", [True, False])
def test_of_two_decisions_on_one_approval_only_the_first_counts(first):
    chat = Chat(phase("a", tools=[tool("pay", approval=True)]))
    chat.user()
    chat.reply(call("pay"))
    id = chat.task(AskApproval).id
    assert ("RunTool pay()" in chat.send(Done(id, Decision(first)))) is first
    assert chat.send(Done(id, Decision(True))) == ["Rejected stale"]


def test_of_two_open_approvals_each_tool_runs_only_on_its_own():
    chat = Chat(phase("a", tools=[tool("pay", approval=True), tool("mail", approval=True)]))
    chat.user()
    chat.reply(call("pay"), call("mail"))
    chat.decide(True, "mail")
    assert chat.effect(RunTool).call_id == chat.transcript[1].calls[1].id
    chat.tool("mail")
    chat.decide(False, "pay", reason="Too dear.")
    chat.reads("""
        user: Hi
            CallModel pay, mail
        model: pay() | mail()
            AskApproval pay()
            AskApproval mail()
            TurnParked
        mail is approved
            RunTool mail()
        mail returns ok
            TurnParked
        pay is denied
            pay ! Not approved, so it did not run. Too dear.
            mail = ok
            CallModel pay, mail
    """)


@pytest.mark.parametrize("typed", ["{secret}", "{{ 7*7 }}", "{{secret}}", r"\1 \g<0>"])
def test_what_a_user_writes_stays_as_typed_in_a_template(typed):
    greeting = TemplateBlock("t", 5, "Call them {name}.")
    chat = Chat(phase("a", blocks=[greeting], tools=[tool("note")]))
    chat.user(typed)
    chat.reply(call("note"))
    chat.tool(state=put(name=typed, secret="hunter2"))
    assert chat.request.system == f"Call them {typed}."
