"""Conversations that outlive the flow they began under."""

import asyncio
from functools import partial

import pytest

from tests.durability.virtual import now, virtual
from tests.runtime.shop import Worker, begun, charge, said, slowly
from turnstep import Edge, Flow, Memory, Phase, RejectedError, Summary
from turnstep.kernel import Upgraded
from turnstep.specs import call


def release(version, name="till", **options):
    phase = Phase(name, f"Prompt {version}.", tools=[charge])
    return Flow("shop", [phase], version=version, **options)


async def upgrades(worker):
    entries = worker.runtime.journals.entries("c")
    return [e.event.spec.version async for e in entries if isinstance(e.event, Upgraded)]


@virtual
async def test_a_conversation_is_upgraded_once_by_its_next_turn_and_not_by_a_read():
    old = Worker(release(1), "A")
    await old.chat.send("1")
    new = Worker(release(2), "B", "C", beside=old)
    assert await said(new.chat) == ["1", "A"] and await upgrades(new) == []
    await new.chat.send("2")
    await Worker(release(2), beside=old, model=new.model).chat.send("3")
    assert [request.system for request in new.model.requests] == ["Prompt 2."] * 2
    assert await upgrades(new) == [2]


@virtual
async def test_an_older_worker_refuses_a_conversation_that_has_moved_on():
    old = Worker(release(1), "A")
    await old.chat.send("1")
    await Worker(release(2), "B", beside=old).chat.send("2", id="m")
    with pytest.raises(RejectedError, match="newer worker"):
        await old.chat.send("3")
    assert (await old.chat.send("2", id="m")).text == "B"
    assert await said(old.chat) == list("1A2B")


@virtual
async def test_a_message_during_an_old_workers_turn_is_answered_there():
    old = Worker(release(1), slowly("A"), "B")
    await begun(old.chat.send("1"))
    new = Worker(release(2), beside=old)
    assert (await new.chat.send("2")).text == "B"
    assert await upgrades(new) == []


@pytest.mark.parametrize("version", [1, 2])
@virtual
async def test_an_old_worker_that_only_summarises_gives_way_to_a_new_one(version):
    memories = [Memory(summary=Summary(after=4, keep=2))]
    old = Worker(release(1, memories=memories), "A", "B", slowly("Notes.", 50))
    await old.chat.send("1")
    await old.chat.send("2")
    flow = release(version, "desk", renamed={"till": "desk"})
    reply = await Worker(flow, "C", "C", beside=old).chat.send("3")
    assert (reply.text, reply.phase) == ("C", "desk") and now() < 1


@virtual
async def test_a_parked_turn_finishes_under_its_own_spec_in_a_renamed_phase():
    old = Worker(release(1), call("charge", cents=5))
    (approval,) = (await old.chat.send("Pay")).approvals
    new = Worker(release(2, "desk", renamed={"till": "desk"}), "Paid.", "Bye.", beside=old)
    assert (await new.chat.decide(approval.id, approve=True)).phase == "till"
    assert (await new.chat.send("Thanks")).phase == "desk"
    assert [request.system for request in new.model.requests] == ["Prompt 1.", "Prompt 2."]
    assert new.till.log == ["charge 5"]


@virtual
async def test_an_open_turn_finishes_even_if_it_leads_to_a_phase_that_is_gone():
    phases = [Phase("till", "Sell.", tools=[charge]), Phase("gone", "Old.")]
    old = Worker(Flow("shop", phases, edges=[Edge("till", "gone", on="leave")]))
    old.model.script.append([call("charge", cents=5), call("leave")])
    (approval,) = (await old.chat.send("Pay")).approvals
    new = Worker(release(2), slowly("Paid.", 5), beside=old)
    assert (await new.chat.decide(approval.id, approve=True)).text == "Paid."
    await asyncio.sleep(1)
    with pytest.raises(RejectedError, match="phase 'gone'"):
        await new.chat.send("Thanks")


@virtual
async def test_another_flow_gets_nothing_of_a_conversation_unless_it_had_that_name():
    hr = Worker(Flow("hr", [Phase("till", "Talk.")]), "Your salary is private.")
    await hr.chat.send("Hi", id="1")
    chat = Worker(release(0), beside=hr).chat
    sends = (partial(chat.send, "Tea", id="1"), partial(chat.send, "Tea"))
    for attempt in (*sends, chat.start, chat.state, chat.transcript):
        with pytest.raises(RejectedError, match="with the flow 'hr', not 'shop'"):
            await attempt()
    heir = Worker(release(0, formerly=["hr"]), "Hello again.", beside=hr)
    assert (await heir.chat.send("Tea")).turn == 2
