"""Filling in a form, correcting it and breaking off, mostly in the bank example."""

import logging
from datetime import date
from decimal import Decimal
from typing import Literal

import pytest

from tests.forms.talk import Talk
from turnstep import Above, Equals, Flow, Form, Phase, Refuse, go, tool
from turnstep.examples import bank
from turnstep.examples.bank_account import Account
from turnstep.specs import call

NO = "NO"  # The judge's verdict on an answer that is not a listed word.


@pytest.fixture
def talk():
    return Talk(bank.flow, Account())


def with_form(form, phase=None, **options):
    return Talk(Flow("f", [phase or Phase("home", "Help.")], subflows=[form]), [], **options)


async def test_all_values_in_the_first_message(talk):
    reply = await talk.say("Send John 50", call("transfer", recipient="John", euros=50))
    assert (reply.text, talk.deps.transfers) == ("Send 50 euros to John?", [])
    await talk.say("yes", "Sent.")
    assert (talk.deps.transfers, await talk.tasks()) == ([("John", 50)], [])


async def test_one_value_at_a_time_costs_one_model_call_a_turn(talk):
    assert (await talk.say("Send money", call("transfer"))).text == "Who is it for?"
    reply = await talk.say("John", call("transfer", recipient="John", euros=None))
    assert reply.text == "How much shall I send to John?"
    assert (await talk.say("50", call("transfer", euros="50"))).text == "Send 50 euros to John?"
    assert '"John"' in talk.prompt and "Still missing: euros" in talk.prompt
    assert len(talk.model.requests) == 3


async def test_a_form_keeps_its_tools_promise_only_once_it_has_called_it():
    @tool(sets=["sent"], ensures=["sent"])
    def send(ctx, to: str, euros: int):
        ctx.state["sent"] = True

    talk = with_form(Form(send, ask={"euros": "How much?"}))
    assert (await talk.say("Pay Ann", call("send", to="Ann"))).text == "How much?"


async def test_values_out_of_order(talk):
    assert (await talk.say("Send 50", call("transfer", euros=50))).text == "Who is it for?"
    reply = await talk.say("Maria", call("transfer", recipient="Maria"))
    assert reply.text == "Send 50 euros to Maria?"


@pytest.mark.parametrize(
    ("euros", "why"), [(-5, ">= 1"), ("lots", "Expected `int`"), (5000, "only 1200 euros")]
)
async def test_one_bad_value_among_good_ones(talk, euros, why):
    await talk.say("Pay", call("transfer", recipient="John", euros=euros), "How much?")
    assert why in talk.read
    assert await talk.tasks() == [("transfer", {"recipient": "John"})]


async def test_a_bad_correction_withdraws_the_value_that_it_was_to_replace(talk):
    await talk.say("Send 50", call("transfer", euros=50))
    await talk.say("No, -5, to John", call("transfer", recipient="John", euros=-5), "How much?")
    assert await talk.tasks() == [("transfer", {"recipient": "John"})]


async def test_a_value_is_withdrawn(talk):
    await talk.say("Pay John", call("transfer", recipient="John"))
    reply = await talk.say("Not John. 50", call("transfer", euros=50, clear=["recipient"]))
    assert (reply.text, await talk.tasks()) == ("Who is it for?", [("transfer", {"euros": 50})])


async def test_a_correction_before_the_question(talk):
    await talk.say("Pay John", call("transfer", recipient="John"))
    reply = await talk.say("Maria, I mean. 50", call("transfer", recipient="Maria", euros=50))
    assert reply.text == "Send 50 euros to Maria?"


async def test_a_correction_in_answer_to_the_question(talk):
    await talk.say("Send John 50", call("transfer", recipient="John", euros=50))
    reply = await talk.say("Yes, but make it 60", NO, call("transfer", euros=60))
    assert (reply.text, talk.deps.transfers) == ("Send 60 euros to John?", [])
    await talk.say("yes", "Sent.")
    assert talk.deps.transfers == [("John", 60)]


def book(ctx, day: date, time: str, table: int):
    """Book a table."""
    ctx.deps.append((day, time, table))


async def test_a_correction_clears_the_fields_that_depend_on_it():
    def needs_more(ctx, day: date, time: str, table: int, name: str): ...

    talk = with_form(Form(tool(needs_more, name="book"), resets={"day": ["time"], "time": "table"}))
    await talk.say("Friday", call("book", day="2027-03-05", time="19:00", table=4), "Name?")
    await talk.say("Friday, yes", call("book", day="2027-03-05"), "Name?")
    assert await talk.tasks() == [("book", {"day": "2027-03-05", "time": "19:00", "table": 4})]
    await talk.say("Saturday. Ann", call("book", day="2027-03-06", name="Ann"), "What time?")
    assert await talk.tasks() == [("book", {"day": "2027-03-06", "name": "Ann"})]


async def test_a_check_that_names_another_field_waits_for_it_and_runs_again_when_it_changes():
    def is_free(day, time):
        if (day, time) == (date(2027, 3, 6), "19:00"):
            raise Refuse("That is taken.")

    talk = with_form(Form(book, check={"time": is_free}))
    await talk.say("At seven", call("book", time="19:00"), "Which day?")
    await talk.say("Friday", call("book", day="2027-03-05"), "Which table?")
    await talk.say("Saturday, table 4", call("book", day="2027-03-06", table=4), "It is taken.")
    assert await talk.tasks() == [("book", {"day": "2027-03-06", "table": 4})]
    await talk.say("Eight", call("book", time="20:00"), "Booked.")
    assert talk.deps == [(date(2027, 3, 6), "20:00", 4)]


def pay(ctx, euros: Decimal, account: str = "main"):
    """Pay."""
    ctx.deps.append((euros, account))


BALANCES = {"main": 10, "savings": 100}
PAY_CHECKS = {
    "euros": lambda euros, account: euros <= BALANCES[account],
    "account": lambda account: account in BALANCES,
}


async def test_a_check_sees_the_default_that_the_tool_would_get():
    talk = with_form(Form(pay, check=PAY_CHECKS))
    await talk.say("Pay 50", call("pay", euros=50), "Too much.")
    assert talk.deps == []
    await talk.say("From savings", call("pay", euros=50, account="savings"), "Paid.")
    assert talk.deps == [(Decimal(50), "savings")]


async def test_a_bad_field_is_not_blamed_on_one_whose_check_names_it():
    talk = with_form(Form(pay, check=PAY_CHECKS))
    await talk.say("Pay 50", call("pay", euros=50, account="gold"), "Which account?")
    assert await talk.tasks() == [("pay", {"euros": "50"})]


async def test_a_check_does_not_see_a_value_that_the_tool_will_not_get():
    talk = with_form(Form(pay, check=PAY_CHECKS, when={"account": Above("euros", 60)}))
    await talk.say("Pay 50", call("pay", euros=50, account="savings"), "Too much.")
    assert talk.deps == []


@pytest.mark.parametrize(
    "check",
    [lambda euros: 1 / 0, lambda euros: "Too much.", lambda ctx: ctx.state.update(seen=True)],
    ids=["raises", "returns words", "writes"],
)
async def test_a_check_that_goes_wrong_lets_nothing_through(check, caplog):
    talk = with_form(Form(pay, check={"euros": check}))
    await talk.say("Pay 5", call("pay", euros=5), "Sorry.")
    assert (talk.deps, await talk.tasks(), await talk.chat.state()) == ([], [("pay", {})], {})
    assert "A check of form 'pay'" in caplog.text


async def test_a_checks_words_are_cut_like_any_other_refusals():
    def rambles():
        raise Refuse("No. " * 100_000)

    talk = with_form(Form(pay, check={"euros": rambles}))
    await talk.say("Pay 5", call("pay", euros=5), "Sorry.")
    assert 4000 < len(await talk.result()) < 4200


async def test_a_field_is_asked_for_only_while_it_applies():
    def deliver(ctx, how: Literal["post", "collect"], street: str | None = None):
        ctx.deps.append((how, street))

    talk = with_form(
        Form(deliver, ask={"street": "Where?"}, when={"street": Equals("how", "post")})
    )
    assert (await talk.say("Post it", call("deliver", how="post"))).text == "Where?"
    await talk.say("I will fetch it", call("deliver", how="collect", street="High St"), "Fine.")
    assert talk.deps == [("collect", None)]


async def test_a_parameter_whose_name_is_not_ascii_is_a_field_like_any_other():
    def order(ctx, größe: int):
        ctx.deps.append(größe)

    form = Form(order, ask={"größe": "Which size?"}, check={"größe": lambda größe: größe < 50})
    talk = with_form(form)
    assert (await talk.say("Shoes", call("order"))).text == "Which size?"
    await talk.say("99", call("order", gro_e=99), "Too large.")
    await talk.say("42", call("order", gro_e=42), "Done.")
    assert talk.deps == [42]


async def test_a_side_question_in_mid_form(talk):
    await talk.say("Pay John", call("transfer", recipient="John"))
    await talk.say("What have I got?", call("check_balance"), "1200 euros. How much?")
    assert (await talk.say("50", call("transfer", euros=50))).text == "Send 50 euros to John?"


async def test_a_second_form_in_mid_form_with_its_own_correction(talk):
    await talk.say("Send 50", call("transfer", euros=50))
    await talk.say("Add Petr first", call("add_contact", name="Petr", number="12345678"))
    reply = await talk.say("It is Peter", NO, call("add_contact", name="Peter"))
    assert reply.text == "Save Peter with account 12345678?" and "50" not in talk.prompt
    assert await talk.tasks() == [
        ("transfer", {"euros": 50}),
        ("add_contact", {"name": "Peter", "number": "12345678"}),
    ]
    await talk.say("yes", "Saved. Who is the transfer for?")
    assert "Go on with the task transfer" in talk.read and '"euros":50' in talk.prompt.replace(
        " ", ""
    )
    reply = await talk.say("Peter", call("transfer", recipient="Peter"))
    assert reply.text == "Send 50 euros to Peter?"


async def test_a_complete_form_does_not_submit_by_itself_when_it_resumes(talk):
    await talk.say("Send John 50", call("transfer", recipient="John", euros=50))
    await talk.say("First add Ann", NO, call("add_contact", name="Ann", number="12345678"))
    reply = await talk.say("yes", "Saved.")
    assert (reply.confirmation, talk.deps.transfers) == (None, [])


async def test_stop_that_and_add_a_contact_in_one_reply(talk):
    await talk.say("Pay John", call("transfer", recipient="John"))
    reply = await talk.say("Stop that, add a contact", [call("cancel_task"), call("add_contact")])
    assert (reply.text, await talk.tasks()) == ("What is their name?", [("add_contact", {})])


async def test_add_peter_and_pay_john_in_one_reply(talk):
    both = [call("add_contact", name="Peter"), call("transfer", recipient="John")]
    await talk.say("Add Peter and pay John", both, "How much for John?")
    assert await talk.tasks() == [
        ("add_contact", {"name": "Peter"}),
        ("transfer", {"recipient": "John"}),
    ]
    await talk.say("50", call("transfer", euros=50))
    await talk.say("yes", "Sent. And Peter's number?")
    await talk.say("12345678", call("add_contact", number="12345678"))
    await talk.say("yes", "Saved.")
    assert (talk.deps.transfers, talk.deps.contacts["Peter"]) == ([("John", 50)], "12345678")


async def test_two_complete_forms_in_one_reply_are_confirmed_together(talk):
    both = [
        call("add_contact", name="Peter", number="12345678"),
        call("transfer", recipient="John", euros=5),
    ]
    assert len((await talk.say("Add Peter and pay John", both)).confirmation.calls) == 2
    await talk.say("yes", "Both done.")
    assert (talk.deps.transfers, "Peter" in talk.deps.contacts) == ([("John", 5)], True)
    assert await talk.tasks() == []


async def test_the_same_form_twice_leaves_nothing_over_and_asks_afresh(talk):
    first = await talk.say("Send John 50", call("transfer", recipient="John", euros=50))
    await talk.say("yes", "Sent.")
    assert (await talk.say("Again", call("transfer"))).text == "Who is it for?"
    second = await talk.say("John, 50", call("transfer", recipient="John", euros=50))
    assert second.confirmation.id != first.confirmation.id and len(talk.deps.transfers) == 1
    await talk.say("yes", "Sent.")
    assert talk.deps.transfers == [("John", 50)] * 2


async def test_a_refusal_by_the_tool_then_a_changed_value_then_success(caplog):
    @tool(confirm="Give {euros} to {cause}?")
    def give(ctx, cause: str, euros: int):
        if euros > 100:
            raise Refuse("The limit is 100.")
        ctx.deps.append((cause, euros))

    talk = with_form(Form(give))
    await talk.say("500 for bees", call("give", cause="bees", euros=500))
    await talk.say("yes", "The limit is 100.")
    assert await talk.tasks() == [("give", {"cause": "bees", "euros": 500})]
    assert (await talk.say("100 then", call("give", euros=100))).text == "Give 100 to bees?"
    await talk.say("yes", "Thank you.")
    assert (talk.deps, await talk.tasks()) == ([("bees", 100)], [])
    assert not [record for record in caplog.records if record.levelno >= logging.ERROR]


async def test_the_checks_run_again_after_the_yes(talk):
    await talk.say("Send John 50", call("transfer", recipient="John", euros=50))
    talk.deps.balance = 10
    await talk.say("yes", "There is too little.")
    assert (talk.deps.transfers, await talk.tasks()) == ([], [("transfer", {"recipient": "John"})])


async def test_a_forms_code_sees_no_phases_own_data():
    def look(ctx):
        ctx.deps.append(dict(ctx.local))

    @tool(guard=look, confirm=lambda ctx: look(ctx) or "Sure?")
    def note(ctx, text: str):
        look(ctx)

    phase = Phase("home", handler=lambda ctx: ctx.local.update(pin="1234"))
    talk = with_form(Form(note, check={"text": look}), phase)
    await talk.say("Note this", call("note", text="this"))
    await talk.say("yes", "Noted.")
    assert len(talk.deps) >= 4 and not any(talk.deps) and await talk.tasks() == []


async def test_a_forms_tool_may_write_the_data_and_move():
    @tool(goes_to=["in"], sets=["name"])
    def sign_in(name: str):
        return go("in", state={"name": name})

    talk = Talk(Flow("f", [Phase("door"), Phase("in", say="Welcome.")], subflows=[Form(sign_in)]))
    assert (await talk.say("Let me in", call("sign_in"), "Your name?")).phase == "door"
    assert (await talk.say("Ann", call("sign_in", name="Ann"))).text == "Welcome."
    assert await talk.chat.state() == {"name": "Ann"}


async def test_what_tasks_gives_is_a_copy(talk):
    assert await talk.tasks() == []
    await talk.say("Pay John", call("transfer", recipient="John"))
    (await talk.chat.tasks())[0].values["recipient"] = "Mallory"
    assert await talk.tasks() == [("transfer", {"recipient": "John"})]
