"""What a call has to pass before its tool runs."""

import asyncio
from decimal import Decimal

import pytest

from tests.policy.desk import PAY, desk, offered, paying, results, with_tools
from turnstep import (
    Arg,
    Below,
    Edge,
    Flow,
    Has,
    In,
    Key,
    Limits,
    Phase,
    Refuse,
    TurnError,
    go,
    stay,
    tool,
)
from turnstep.effects import Problem
from turnstep.specs import call


async def after(flow, *calls, state=None):
    """The desk, once the model has made these calls in one reply."""
    async with desk(flow, [list(calls), "Done."], state=state) as d:
        await d.chat.send("Go.")
        d.state = await d.chat.state()
    return d


async def test_allow_judges_the_checked_arguments_against_the_data():
    flow = with_tools(paying(allow=In(Arg("to"), Key("friends")) & Below(Arg("euros"), 50)))
    calls = [call("pay", to="Ada", euros=each) for each in ("49", "50", "many")]
    d = await after(
        flow, *calls, call("pay", to="Ada"), call("pay", to="Eve"), state={"friends": ["Ada"]}
    )
    assert d.ran == [("Ada", 49), ("Ada", 5)]
    assert results(d.model)[1].startswith("Not allowed")
    assert results(d.model)[2].startswith("Wrong arguments")


@pytest.mark.parametrize(("state", "runs"), [({}, False), ({"blocked": []}, True)])
async def test_a_key_that_is_unset_refuses_the_call_even_under_not(state, runs):
    d = await after(with_tools(paying(allow=~In(Arg("to"), Key("blocked")))), PAY, state=state)
    assert bool(d.ran) == runs


async def test_a_decimal_is_a_number_to_allow_and_to_once_per():
    @tool(allow=Below(Arg("euros"), 10), once_per="euros")
    async def tip(ctx, euros: Decimal):
        ctx.deps.append(euros)

    async with desk(
        with_tools(tip), [*[call("tip", euros=x) for x in (9, "9.00", "10")], "."]
    ) as d:
        await d.chat.send("Tip.")
    assert d.ran == [Decimal(9)]


async def test_a_tool_with_a_schema_takes_a_policy_too():
    properties = {"euros": {"type": "string", "format": "decimal"}, "note": {"type": "string"}}
    seen = []
    tip = tool(
        lambda **arguments: "Thanks.",
        name="tip",
        schema={"type": "object", "properties": properties},
        allow=Below(Arg("euros"), 10),
        guard=lambda note, **rest: seen.append((note, rest)),
    )
    await after(with_tools(tip), call("tip", euros="9.5"), call("tip", euros="10.5"))
    assert seen == [(None, {"euros": "9.5"})]


async def test_an_argument_that_no_question_could_read_back_is_refused():
    schema = {"type": "object", "properties": {"to": {"type": "string"}}}
    tip = tool(lambda **arguments: "Thanks.", name="tip", schema=schema, confirm="Tip {to}?")
    d = await after(with_tools(tip), call("tip", to="Ada", euros=9999))
    assert "euros: no such argument" in results(d.model)[0]


async def test_a_default_that_the_policy_cannot_see_is_not_used():
    @tool(allow=~Has(Arg("euros")) | Below(Arg("euros"), 500))
    def tip(ctx, euros: Decimal = 999.99):
        ctx.deps.append(euros)

    @tool(schema={"type": "object", "properties": {"to": {"type": "string"}}}, once_per="to")
    def gift(ctx, to="Ada"):
        ctx.deps.append(to)

    d = await after(with_tools(tip, gift), call("tip"), call("gift"), call("gift", to="Ada"))
    assert d.ran == ["Ada"]
    assert "euros: missing" in results(d.model)[0]


async def test_refuse_in_a_tool_writes_nothing_logs_nothing_and_spends_nothing(caplog):
    @tool(once_per="to")
    def pay(ctx, to: str, euros: int):
        ctx.state[f"paid {euros}"] = True
        if euros > 5:
            raise Refuse("Too much.")

    async with desk(with_tools(pay), [call("pay", to="Ada", euros=9), "No.", PAY, "Yes."]) as d:
        await d.chat.send("Nine.")
        assert results(d.model) == ["Too much."]
        await d.chat.send("Five.")
        assert await d.chat.state() == {"paid 5": True}
    assert caplog.records == []


async def test_a_tool_that_returns_its_refuse_has_not_succeeded():
    def sign_in(ctx):
        ctx.state["user"] = "Ada"
        return Refuse("Wrong code.")

    d = await after(with_tools(sign_in), call("sign_in"))
    [result] = d.model.requests[-1].messages[-1].results
    assert (result.content, result.is_error, d.state) == ("Wrong code.", True, {})


def refuses(to):
    raise Refuse(f"Not {to}.")


def writes(ctx):
    ctx.state["cart"].append("x")


def removes(ctx):
    del ctx.state["cart"]


async def hangs():
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("guard", "words"),
    [
        (refuses, "Not Ada."),
        (lambda: False, "a check on it failed"),
        (lambda: "Not pending.", "returned a str"),
        (lambda: 1 / 0, "ZeroDivisionError"),
        (writes, "changed 'cart', but it may only read"),
        (removes, "changed 'cart', but it may only read"),
        (lambda ctx: ctx.local.update(seen=1), "changed 'seen'"),
        (hangs, "took more than"),
    ],
)
async def test_a_guard_that_does_anything_but_pass_refuses_the_call(guard, words):
    timeout = 0.01 if guard is hangs else None
    d = await after(with_tools(paying(guard=guard, timeout=timeout)), PAY, state={"cart": []})
    assert (d.ran, d.state) == ([], {"cart": []})
    assert words in results(d.model)[0]


async def test_a_guard_sees_the_values_that_the_tool_gets_and_the_message():
    async def guard(euros, ctx, unrelated="kept"):
        ctx.deps.append((ctx.message, euros, unrelated))

    d = await after(with_tools(paying(guard=guard)), call("pay", to="Ada"))
    assert d.ran == [("Go.", 5, "kept"), ("Ada", 5)]


async def test_a_call_that_breaks_its_ensures_keeps_no_writes():
    @tool(ensures="user")
    def sign_in():
        return stay(state={"tried": True})

    d = await after(with_tools(sign_in), call("sign_in"))
    assert d.state == {}
    assert "ensures=" in results(d.model)[0]


async def test_a_local_key_that_the_flow_does_not_list_is_not_written():
    def note():
        return stay(local={"customer": "Eve"})

    d = await after(with_tools(note, local_keys=[]), call("note"))
    assert "local_keys=" in results(d.model)[0]


async def test_two_calls_in_one_reply_cannot_share_one_permission():
    @tool(when=Has("ok"))
    def commit(ctx):
        ctx.deps.append("refund")
        del ctx.state["ok"]

    d = await after(with_tools(commit), call("commit"), call("commit"), state={"ok": True})
    assert d.ran == ["refund"]
    d = await after(with_tools(paying(when=Has("ok"), consumes="ok")), PAY, PAY, state={"ok": 1})
    assert (d.ran, d.state) == ([("Ada", 5)], {})


async def test_without_parallel_calls_none_runs_after_a_move():
    leave = tool(lambda: go("gone"), name="leave", goes_to=["gone"])
    flow = Flow("f", [Phase("a", tools=[leave, paying()]), Phase("gone")], parallel_calls=False)
    assert (await after(flow, PAY, call("leave"), PAY)).ran == [("Ada", 5)]


async def test_too_many_calls_are_explained_as_that():
    with pytest.raises(TurnError, match="3 tool calls in one reply, and the limit is 2"):
        await after(with_tools(paying(), limits=Limits(calls_per_reply=2)), PAY, PAY, PAY)


CHECKOUT = Flow(
    "checkout",
    [Phase("cart"), Phase("confirm", tools=[paying()]), Phase("done")],
    edges=[
        Edge("cart", "confirm", on="review"),
        Edge("confirm", "done", on="pay", requires_user_turn=True),
    ],
)


async def test_the_tool_of_an_edge_is_withheld_until_the_user_has_spoken():
    async with desk(CHECKOUT, [call("review"), PAY, "Shall I?", PAY, "Paid."]) as d:
        await d.chat.send("Buy it.")
        assert (d.ran, offered(d.model)) == ([], [])
        await d.chat.send("Yes.")
    assert d.ran == [("Ada", 5)]


async def test_a_message_after_a_failed_entry_opens_no_edge():
    async with desk(CHECKOUT, [call("review"), Problem("invalid", "Down."), PAY, "Shall I?"]) as d:
        with pytest.raises(TurnError):
            await d.chat.send("Buy it.")
        assert (await d.chat.send("hello??")).phase == "confirm"
    assert d.ran == []


async def test_a_message_after_an_unheard_reply_opens_no_edge():
    async with desk(CHECKOUT, [call("review"), "Shall I?", PAY, "Shall I?"]) as d:
        await d.chat.send("Buy it.")
        await d.chat.interrupt(heard="")
        assert (await d.chat.send("hello??")).phase == "confirm"
    assert d.ran == []
