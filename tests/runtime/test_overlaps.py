"""Messages that overlap or repeat, and approvals, on one worker and across several."""

import asyncio

import pytest

from tests.durability.virtual import virtual
from tests.runtime.shop import OUTAGE, Worker, begun, results, said, slowly
from turnstep import Limits, RejectedError, Reply, StoreError, TurnError
from turnstep.specs import call


@pytest.fixture(params=["same worker", "another worker"])
def reached(request, shop):
    """The conversation, as the next request happens to reach it."""

    def reached(worker, *script, **options):
        if request.param == "same worker":
            worker.model.script.extend(script)
            return worker.chat
        return Worker(shop(**options), *script, beside=worker).chat

    return reached


@virtual
async def test_overlapping_messages_are_answered_in_order(shop, reached):
    w = Worker(shop(), slowly("A"), "B", "C")
    chats = [w.chat, reached(w), w.chat]
    turns = [await begun(chat.send(text)) for chat, text in zip(chats, "123", strict=True)]
    assert [reply.text for reply in await asyncio.gather(*turns)] == ["A", "B", "C"]
    assert await said(w.chat) == list("1A2B3C")


@virtual
async def test_a_message_can_interrupt(shop, reached):
    w = Worker(shop(on_overlap="interrupt"), slowly("A", 5), "B")
    first = await begun(w.chat.send("1"))
    assert (await reached(w, on_overlap="interrupt").send("2")).text == "B"
    assert (await first).ending == "interrupted"
    assert await said(w.chat) == list("12B")


@pytest.mark.parametrize(
    ("options", "code"),
    [({"on_overlap": "reject"}, "busy"), ({"limits": Limits(queued_messages=1)}, "limit")],
)
@virtual
async def test_a_message_can_be_turned_away_and_sent_again(shop, reached, options, code):
    w = Worker(shop(**options), slowly("A"))
    first = await begun(w.chat.send("1"))
    await begun(w.chat.goto("browse"))
    chat = reached(w, "B", **options)
    with pytest.raises(RejectedError) as caught:
        await chat.send("2", id="m")
    assert caught.value.code == code
    await first
    assert (await chat.send("2", id="m")).text == "B"


@virtual
async def test_a_repeat_of_an_answered_message_gets_its_reply_even_after_the_end(shop, reached):
    w = Worker(shop(), "A", "B")
    reply = await w.chat.send("1", id="m")
    await w.chat.send("2")
    assert await reached(w).send("Other words", id="m") == reply
    await w.chat.goto("done")
    assert await reached(w).send("1", id="m") == reply
    assert await said(w.chat) == [*"1A2B", "Goodbye."]


@virtual
async def test_a_repeat_of_a_running_or_queued_message_waits_for_its_reply(shop, reached):
    w = Worker(shop(), slowly("A"), "B")
    sends = [(w.chat, "1"), (w.chat, "2"), (reached(w), "1"), (reached(w), "2")]
    turns = [await begun(chat.send(text, id=text)) for chat, text in sends]
    assert [reply.text for reply in await asyncio.gather(*turns)] == list("ABAB")
    assert await said(w.chat) == list("1A2B")


@virtual
async def test_first_messages_that_race_make_one_conversation_and_one_turn(shop):
    w = Worker(shop(), "A")
    w.store.latency = 0.01
    chats = [w.chat, *(Worker(shop(), beside=w, model=w.model).chat for _ in range(3))]
    replies = await asyncio.gather(*[chat.send("1", id="m") for chat in chats])
    assert [reply.text for reply in replies] == ["A"] * 4
    assert await said(w.chat) == ["1", "A"]


@virtual
async def test_a_first_message_that_loses_the_race_overlaps_like_any_other(shop):
    w = Worker(shop(on_overlap="interrupt"), slowly("A", 50), "B")
    w.store.latency = 1
    loser = await begun(Worker(shop(on_overlap="interrupt"), beside=w).chat.send("2"))
    w.store.latency = 0
    assert (await w.chat.send("1")).ending == "interrupted"
    assert (await loser).text == "B"


@virtual
async def test_a_repeat_of_a_parked_message_gets_its_latest_outcome(shop, reached):
    w = Worker(shop(), call("charge", cents=5), "Paid.")
    parked = await w.chat.send("Pay", id="m")
    assert await reached(w).send("Pay", id="m") == parked
    paid = await w.chat.decide(parked.approvals[0].id, approve=True)
    assert await reached(w).send("Pay", id="m") == paid


@virtual
async def test_a_repeat_of_a_failed_message_retries_it(shop, reached):
    w = Worker(shop(), OUTAGE)
    with pytest.raises(TurnError):
        await w.chat.send("1", id="m")
    chat = reached(w, "A")
    assert [(await chat.send("1", id="m")).text for _ in range(2)] == ["A", "A"]
    assert await said(chat) == ["1", "A"]


@virtual
async def test_a_repeat_of_a_failed_message_that_was_overtaken_fails_as_it_did(shop, reached):
    w = Worker(shop(), OUTAGE, "Both answered.")
    with pytest.raises(TurnError):
        await w.chat.send("1", id="m")
    await w.chat.send("2")
    with pytest.raises(TurnError, match="provider is down"):
        await reached(w).send("1", id="m")


@virtual
async def test_a_message_whose_acknowledgement_was_lost_is_kept_once(shop):
    w = Worker(shop(), "A")
    await w.chat.start()
    w.store.loses_next_acknowledgement = True
    with pytest.raises(StoreError, match="same id"):
        await w.chat.send("1", id="m")
    assert (await w.chat.send("1", id="m")).text == "A"
    assert await said(w.chat) == ["1", "A"]


@virtual
async def test_an_approval_waits_across_a_restart(shop):
    old = Worker(shop(), call("charge", cents=500))
    (approval,) = (await old.chat.send("Pay")).approvals
    await old.runtime.aclose()
    new = Worker(shop(), "Paid.", beside=old)
    assert await new.runtime.recover() == []
    assert await new.chat.approvals() == (await new.chat.start()).approvals == (approval,)
    assert (approval.name, approval.arguments, new.till.log) == ("charge", {"cents": 500}, [])
    reply = await new.chat.decide(approval.id, approve=True, arguments={"cents": 400})
    assert (reply.text, new.till.log) == ("Paid.", ["charge 400"])


@virtual
async def test_a_denial_reaches_the_model_with_its_reason(shop):
    w = Worker(shop(), call("charge", cents=5), "Sorry.")
    (approval,) = (await w.chat.send("Pay")).approvals
    await w.chat.decide(approval.id, approve=False, reason="Too dear.")
    assert "Too dear." in w.model.requests[1].messages[-1].results[0].content
    assert w.till.log == []


@pytest.mark.parametrize("verdicts", [(True, True), (True, False), (False, True)])
@virtual
async def test_of_two_racing_decisions_one_counts(shop, reached, verdicts):
    w = Worker(shop(), call("charge", cents=5), "Over.", seconds=1)
    (approval,) = (await w.chat.send("Pay")).approvals
    w.store.latency = 0.01
    pairs = zip([w.chat, reached(w, "Over.")], verdicts, strict=True)
    racing = [chat.decide(approval.id, approve=verdict) for chat, verdict in pairs]
    won, lost = await asyncio.gather(*racing, return_exceptions=True)
    assert isinstance(won, Reply) and lost.code == "stale"
    assert w.till.log == ["charge 5"] * verdicts[0]


@virtual
async def test_a_new_message_withdraws_the_approval(shop, reached):
    w = Worker(shop(), call("charge", cents=5))
    (approval,) = (await w.chat.send("Pay")).approvals
    assert (await reached(w, "As you wish.").send("No, wait")).text == "As you wish."
    with pytest.raises(RejectedError, match="No approval"):
        await w.chat.decide(approval.id, approve=True)
    assert (await results(w.chat))[0].startswith("Not approved") and w.till.log == []
